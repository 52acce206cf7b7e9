//! Finds the endpoint in the environment or in `.env`.

use super::Endpoint;
use crate::error::{Error, Result};

const OPENAI: &str = "https://api.openai.com/v1";
const OPENROUTER: &str = "https://openrouter.ai/api/v1";
const LANGSMITH: &str = "https://api.smith.langchain.com";
const AZURE_API_VERSION: &str = "2024-10-21";

/// A variable from the environment, or else from the nearest `.env`. The environment is left as it is.
pub(crate) fn variable(name: &str) -> Result<Option<String>> {
    let mut value = std::env::var(name).ok();
    if value.is_none()
        && let Ok(entries) = dotenvy::dotenv_iter()
    {
        for (index, entry) in entries.enumerate() {
            // The parser's own message quotes the line, which may hold a key.
            let problem =
                || format!("entry {} is not NAME=value; put quotes around a value with spaces", index + 1);
            let (key, text) = entry.map_err(|_| Error::data(".env", problem()))?;
            value = value.or((key == name).then_some(text));
        }
    }
    Ok(value.map(|value| value.trim().to_owned()).filter(|value| !value.is_empty()))
}

/// LangSmith's base URL and key. Its own clients also take the older `LANGCHAIN_` names.
pub(crate) fn langsmith() -> Result<(String, String)> {
    let setting = |name: &str| {
        Ok::<_, Error>(variable(&format!("LANGSMITH_{name}"))?.or(variable(&format!("LANGCHAIN_{name}"))?))
    };
    let key = setting("API_KEY")?
        .ok_or_else(|| Error::Setup("set LANGSMITH_API_KEY, in the environment or in .env".into()))?;
    Ok((setting("ENDPOINT")?.as_deref().unwrap_or(LANGSMITH).trim_end_matches('/').into(), key))
}

impl Endpoint {
    /// The first of these that the environment or `.env` sets:
    ///
    /// | Variable | Endpoint | Key |
    /// | --- | --- | --- |
    /// | `OPENAI_BASE_URL` | That URL | `OPENAI_API_KEY`, if set (`OPENROUTER_API_KEY` for OpenRouter) |
    /// | `AZURE_OPENAI_ENDPOINT` | Azure, at `OPENAI_API_VERSION` if set | `AZURE_OPENAI_API_KEY` |
    /// | `OPENAI_API_KEY` | OpenAI | That key |
    /// | `OPENROUTER_API_KEY` | OpenRouter | That key |
    pub fn from_env() -> Result<Self> {
        let (openai_key, openrouter_key) = (variable("OPENAI_API_KEY")?, variable("OPENROUTER_API_KEY")?);
        let (endpoint, key) = if let Some(url) = variable("OPENAI_BASE_URL")? {
            let key = openrouter_key.filter(|_| url.trim_end_matches('/') == OPENROUTER).or(openai_key);
            (Self::new(&url), key)
        } else if let Some(url) = variable("AZURE_OPENAI_ENDPOINT")? {
            let version = variable("OPENAI_API_VERSION")?;
            (
                Self::azure(&url, version.as_deref().unwrap_or(AZURE_API_VERSION)),
                variable("AZURE_OPENAI_API_KEY")?,
            )
        } else if openai_key.is_some() {
            (Self::new(OPENAI), openai_key)
        } else if openrouter_key.is_some() {
            (Self::new(OPENROUTER), openrouter_key)
        } else {
            return Err(Error::Setup(
                "no endpoint is set up: set OPENAI_API_KEY, OPENROUTER_API_KEY, AZURE_OPENAI_ENDPOINT or \
                 OPENAI_BASE_URL, in the environment or in .env, or name an in-process model as `local:NAME`"
                    .into(),
            ));
        };
        Ok(endpoint.key(&key.unwrap_or_default()))
    }
}
