//! Exports spans over OTLP.

use std::collections::HashMap;
use std::time::Duration;

use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Layer, SubscriberExt};

use crate::error::{Error, Result};
use crate::llm::{environment, variable};
use crate::span;

/// How long the end of a program waits for a collector that may be down.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(5);

/// Sends spans to a collector in the background, and flushes them when it is dropped.
///
/// [`Trainer::cli`](crate::Trainer::cli) starts it by itself. Other programs keep one alive in `main`.
#[derive(Debug)]
#[must_use = "spans are exported only until this is dropped"]
pub struct Telemetry(Option<SdkTracerProvider>);

impl Telemetry {
    /// Exports to `OTEL_EXPORTER_OTLP_ENDPOINT`, or, with `LANGSMITH_TRACING=true`, to LangSmith. With neither it does nothing.
    ///
    /// It becomes the program's `tracing` subscriber. Prompts and replies are sent to LangSmith, and elsewhere
    /// only with `OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=true`.
    pub fn from_env() -> Result<Self> {
        let is_on =
            |name: &str| variable(name).map(|value| value.map(|value| value.eq_ignore_ascii_case("true")));
        let base = variable("OTEL_EXPORTER_OTLP_ENDPOINT")?
            .map(|base| format!("{}/v1/traces", base.trim_end_matches('/')));
        let (url, headers, for_langsmith) = match variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")?.or(base) {
            Some(url) => (url, headers_from_env()?, false),
            None if is_on("LANGSMITH_TRACING")? == Some(true) => {
                let (url, key) = environment::langsmith()?;
                let project =
                    variable("LANGSMITH_PROJECT")?.map(|project| ("Langsmith-Project".into(), project));
                (
                    format!("{url}/otel/v1/traces"),
                    project.into_iter().chain([("x-api-key".into(), key)]).collect(),
                    true,
                )
            }
            None => return Ok(Self(None)),
        };
        let cannot =
            |error: &dyn std::fmt::Display| Error::Setup(format!("spans cannot be exported: {error}"));
        let exporter = SpanExporter::builder()
            .with_http()
            .with_endpoint(url)
            .with_headers(headers)
            .build()
            .map_err(|error| cannot(&error))?;
        let service = opentelemetry_sdk::Resource::builder()
            .with_service_name(variable("OTEL_SERVICE_NAME")?.unwrap_or("agentl".into()));
        let provider =
            SdkTracerProvider::builder().with_resource(service.build()).with_batch_exporter(exporter).build();

        let with_content =
            is_on("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT")?.unwrap_or(for_langsmith);
        let ours = Targets::new()
            .with_target("agentl", Level::INFO)
            .with_target(span::CONTENT, if with_content { Level::TRACE } else { Level::INFO });
        let layer = tracing_opentelemetry::layer()
            .with_tracer(provider.tracer("agentl"))
            .with_location(false)
            .with_threads(false);
        let subscriber = tracing_subscriber::registry().with(ours.and_then(layer));
        tracing::subscriber::set_global_default(subscriber).map_err(|error| cannot(&error))?;
        Ok(Self(Some(provider)))
    }
}

/// The exporter looks for them in the environment, but not in `.env`.
fn headers_from_env() -> Result<HashMap<String, String>> {
    let list = variable("OTEL_EXPORTER_OTLP_HEADERS")?.unwrap_or_default();
    let decoded =
        |text: &str| percent_encoding::percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
    let pairs = list.split(',').filter_map(|pair| pair.split_once('='));
    Ok(pairs.map(|(name, value)| (decoded(name), decoded(value))).collect())
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        if let Some(provider) = self.0.take() {
            let _ = provider.shutdown_with_timeout(FLUSH_TIMEOUT);
        }
    }
}
