//! Sentence embeddings from a BERT model.

use candle_core::{Device, Tensor};
use candle_transformers::models::bert::{BertModel, Config};
use serde::Deserialize;
use tokenizers::{Tokenizer, TruncationParams};

use super::files::Files;
use crate::error::BoxError;
use crate::message::{Reply, Usage};

pub(in crate::llm) struct Embedder {
    model: BertModel,
    tokenizer: Tokenizer,
}

impl Embedder {
    pub(super) fn load(files: &Files) -> Result<Self, BoxError> {
        let config = Config::deserialize(&files.config)?;
        let mut tokenizer = files.tokenizer()?;
        let max_length = config.max_position_embeddings;
        tokenizer.with_truncation(Some(TruncationParams { max_length, ..TruncationParams::default() }))?;
        Ok(Self { model: BertModel::load(files.weights()?, &config)?, tokenizer })
    }

    /// The mean of the tokens' vectors, as sentence-transformers models are trained to give.
    pub(super) fn embed(&self, text: &str) -> Result<Reply, BoxError> {
        let encoding = self.tokenizer.encode(text, true)?;
        let tokens = Tensor::new(encoding.get_ids(), &Device::Cpu)?.unsqueeze(0)?;
        let vector: Vec<f32> =
            self.model.forward(&tokens, &tokens.zeros_like()?, None)?.mean(1)?.squeeze(0)?.to_vec1()?;
        let usage = Usage { input_tokens: encoding.len() as u64, ..Usage::default() };
        Ok(Reply { usage, ..serde_json::to_string(&vector)?.into() })
    }
}
