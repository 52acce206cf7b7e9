//! Finds a model's files, in a folder or on the Hugging Face hub.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use candle_core::{DType, Device};
use candle_nn::VarBuilder;
use hf_hub::{HFClient, HFRepository, RepoTypeModel};
use serde_json::Value;
use tokenizers::Tokenizer;

use crate::error::{BoxError, with_causes};

const WEIGHTS: &str = "model.safetensors";

pub(super) struct Files {
    pub(super) config: Value,
    pub(super) tokenizer_config: Value,
    tokenizer: PathBuf,
    weights: Vec<PathBuf>,
}

enum Home {
    Folder(PathBuf),
    Hub(HFRepository<RepoTypeModel>),
}

impl Files {
    pub(super) async fn find(name: &str) -> Result<Self, BoxError> {
        let home = match name.split_once('/') {
            _ if Path::new(name).is_dir() => Home::Folder(name.into()),
            Some((owner, model)) if !owner.is_empty() && !owner.starts_with('.') && !model.contains('/') => {
                Home::Hub(HFClient::new()?.model(owner, model))
            }
            _ => return Err("this is neither a folder nor a name on the hub, such as `owner/model`".into()),
        };
        let config = home.json("config.json").await?;
        if !matches!(config["model_type"].as_str(), Some("llama" | "bert")) {
            let found = &config["model_type"];
            return Err(format!(
                "only Llama and BERT models run in process, not {found}; serve it with llama.cpp or Ollama"
            )
            .into());
        }
        let mut tokenizer_config = home.json("tokenizer_config.json").await?;
        if config["model_type"] == "llama" && !tokenizer_config["chat_template"].is_string() {
            let missing = |_| "it has no chat template; use an instruction-tuned model";
            let template = home.file("chat_template.jinja").await.map_err(missing)?;
            tokenizer_config["chat_template"] = std::fs::read_to_string(template)?.into();
        }
        let tokenizer = home.file("tokenizer.json").await?;
        Ok(Self { config, tokenizer_config, tokenizer, weights: home.weights(name).await? })
    }

    pub(super) fn tokenizer(&self) -> Result<Tokenizer, BoxError> {
        let mut tokenizer = Tokenizer::from_file(&self.tokenizer)?;
        tokenizer.with_padding(None).with_truncation(None)?;
        Ok(tokenizer)
    }

    /// The weights as `f32`, in which a CPU reads a prompt several times faster than when they are quantised.
    pub(super) fn weights(&self) -> Result<VarBuilder<'static>, BoxError> {
        let mut tensors = HashMap::new();
        for path in &self.weights {
            tensors.extend(candle_core::safetensors::load(path, &Device::Cpu)?);
        }
        Ok(VarBuilder::from_tensors(tensors, DType::F32, &Device::Cpu))
    }
}

impl Home {
    async fn cached(&self, file: &str) -> Option<PathBuf> {
        match self {
            Self::Folder(folder) => Some(folder.join(file)).filter(|path| path.is_file()),
            Self::Hub(repository) => {
                repository.download_file().filename(file).local_files_only(true).send().await.ok()
            }
        }
    }

    async fn file(&self, file: &str) -> Result<PathBuf, BoxError> {
        match (self.cached(file).await, self) {
            (Some(path), _) => Ok(path),
            (None, Self::Folder(_)) => Err(format!("the folder has no {file}").into()),
            (None, Self::Hub(repository)) => {
                let download = repository.download_file().filename(file).send().await;
                Ok(download.map_err(|error| format!("cannot download {file}: {}", with_causes(&error)))?)
            }
        }
    }

    async fn json(&self, file: &str) -> Result<Value, BoxError> {
        let bytes = std::fs::read(self.file(file).await?)?;
        Ok(serde_json::from_slice(&bytes).map_err(|error| format!("{file}: {error}"))?)
    }

    async fn weights(&self, name: &str) -> Result<Vec<PathBuf>, BoxError> {
        const INDEX: &str = "model.safetensors.index.json";
        if matches!(self, Self::Hub(_)) && self.cached(WEIGHTS).await.or(self.cached(INDEX).await).is_none() {
            eprintln!("Downloading {name} from the Hugging Face hub, once.");
        }
        let no_single_file = match self.file(WEIGHTS).await {
            Ok(path) => return Ok(vec![path]),
            Err(error) => error,
        };
        let index = self.json(INDEX).await.map_err(|_| no_single_file)?;
        let shards = index["weight_map"].as_object().into_iter().flat_map(|map| map.values());
        let mut paths = Vec::new();
        for shard in shards.filter_map(Value::as_str).collect::<BTreeSet<_>>() {
            paths.push(self.file(shard).await?);
        }
        Ok(paths)
    }
}
