//! Chat replies from a Llama model, with the start that requests share computed once.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use candle_core::{DType, Device, Tensor};
use candle_transformers::generation::LogitsProcessor;
use candle_transformers::models::llama::{Cache, Llama, LlamaConfig, LlamaEosToks};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use serde::Deserialize;
use serde_json::{Value, json};
use tokenizers::Tokenizer;

use super::files::Files;
use crate::error::{BoxError, ModelError, ModelErrorKind};
use crate::llm::Request;
use crate::message::{Message, Reply, Usage};

const DEFAULT_MAX_TOKENS: usize = 256;
/// Reading a prompt in pieces bounds the memory for attention, and lets a cancelled call stop.
const CHUNK: usize = 256;
/// The tokens of all cached prefixes together.
const CACHED_TOKENS: usize = 8192;

type Prefix = (Vec<u32>, Arc<Mutex<Option<Cache>>>);

pub(in crate::llm) struct Generator {
    model: Llama,
    tokenizer: Tokenizer,
    templates: minijinja::Environment<'static>,
    /// What chat templates expect beside the messages.
    template_context: Value,
    control_tokens: Vec<String>,
    stop_tokens: Vec<u32>,
    context_size: usize,
    empty_cache: Cache,
    /// The most recently used comes last.
    prefixes: Mutex<VecDeque<Prefix>>,
}

impl Generator {
    pub(super) fn load(files: &Files) -> Result<Self, BoxError> {
        let config = LlamaConfig::deserialize(&files.config)?.into_config(false);
        let (tokenizer, settings) = (files.tokenizer()?, &files.tokenizer_config);
        let token =
            |name: &str| settings[name].as_str().or(settings[name]["content"].as_str()).unwrap_or_default();
        let mut stop_tokens = match config.eos_token_id.clone() {
            Some(LlamaEosToks::Single(token)) => vec![token],
            Some(LlamaEosToks::Multiple(tokens)) => tokens,
            None => Vec::new(),
        };
        stop_tokens.extend(tokenizer.token_to_id(token("eos_token")));

        let mut templates = minijinja::Environment::new();
        templates.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
        templates
            .add_template_owned("chat", settings["chat_template"].as_str().unwrap_or_default().to_owned())?;
        let added = tokenizer.get_added_tokens_decoder().into_values();
        Ok(Self {
            model: Llama::load(files.weights()?, &config)?,
            templates,
            template_context: json!({"bos_token": token("bos_token"), "eos_token": token("eos_token")}),
            control_tokens: added.filter(|token| token.special).map(|token| token.content).collect(),
            stop_tokens,
            context_size: config.max_position_embeddings,
            empty_cache: Cache::new(true, DType::F32, &config, &Device::Cpu)?,
            prefixes: Mutex::default(),
            tokenizer,
        })
    }

    pub(super) fn reply(&self, request: &Request, cancelled: &dyn Fn() -> bool) -> Result<Reply, BoxError> {
        if !request.tools.is_empty() {
            return Err(super::refused("a model in this process cannot call tools; use one at an endpoint"));
        }
        let prompt = self.encode(&request.messages, true)?;
        let Some(room) = self.context_size.checked_sub(prompt.len()).filter(|&room| room > 0) else {
            let message = format!(
                "the request has {} tokens, and the context holds {}",
                prompt.len(),
                self.context_size
            );
            return Err(ModelError::new(ModelErrorKind::ContextOverflow, message).into());
        };
        let limit = request.max_tokens.map_or(DEFAULT_MAX_TOKENS, |limit| limit as usize).min(room);

        let (mut cache, cached) = self.start_of(&request.messages, &prompt, cancelled)?;
        let mut logits = self.read(&prompt[cached..], cached, &mut cache, cancelled)?;
        let mut sampler = LogitsProcessor::new(rand::random(), request.temperature, None);
        let mut written = Vec::new();
        let truncated = loop {
            let token = sampler.sample(&logits)?;
            if self.stop_tokens.contains(&token) {
                break false;
            }
            written.push(token);
            if written.len() >= limit {
                break true;
            }
            logits = self.read(&[token], prompt.len() + written.len() - 1, &mut cache, cancelled)?;
        };
        let usage = Usage {
            input_tokens: prompt.len() as u64,
            output_tokens: written.len() as u64,
            ..Usage::default()
        };
        Ok(Reply { truncated, usage, ..self.tokenizer.decode(&written, true)?.into() })
    }

    fn encode(&self, messages: &[Message], for_reply: bool) -> Result<Vec<u32>, BoxError> {
        let turn =
            |message: &Message| json!({"role": message.role, "content": self.as_text(&message.content)});
        let mut context = self.template_context.clone();
        context["messages"] = messages.iter().map(turn).collect();
        context["add_generation_prompt"] = for_reply.into();
        let text = self.templates.get_template("chat")?.render(Serde(context))?;
        Ok(self.tokenizer.encode(text, false)?.get_ids().to_vec())
    }

    /// Breaks up control tokens in a message, so that its text cannot end its turn and begin another.
    fn as_text(&self, content: &str) -> String {
        let present = self.control_tokens.iter().filter(|token| content.contains(*token));
        present.fold(content.to_owned(), |text, token| {
            let (first, rest) = token.split_at(token.ceil_char_boundary(1));
            text.replace(token, &format!("{first}\u{200b}{rest}"))
        })
    }

    /// The model's state after every message but the last, and the number of tokens that it covers.
    fn start_of(
        &self,
        messages: &[Message],
        prompt: &[u32],
        cancelled: &dyn Fn() -> bool,
    ) -> Result<(Cache, usize), BoxError> {
        let shared = match messages {
            [earlier @ .., _] if !earlier.is_empty() => self.encode(earlier, false).unwrap_or_default(),
            _ => Vec::new(),
        };
        let length =
            shared.iter().zip(&prompt[..prompt.len().saturating_sub(1)]).take_while(|(a, b)| a == b).count();
        if length == 0 {
            return Ok((self.empty_cache.clone(), 0));
        }
        let entry = self.prefix_entry(&prompt[..length]);
        let mut entry = entry.lock().map_err(|_| "the model crashed")?;
        if entry.is_none() {
            let mut cache = self.empty_cache.clone();
            self.read(&prompt[..length], 0, &mut cache, cancelled)?;
            *entry = Some(cache);
        }
        Ok((entry.clone().expect("just filled"), length))
    }

    fn prefix_entry(&self, tokens: &[u32]) -> Arc<Mutex<Option<Cache>>> {
        let mut prefixes = self.prefixes.lock().expect("holders do not panic");
        let known =
            prefixes.iter().position(|(prefix, _)| prefix == tokens).and_then(|at| prefixes.remove(at));
        let (tokens, entry) = known.unwrap_or_else(|| (tokens.to_vec(), Arc::default()));
        prefixes.push_back((tokens, entry.clone()));
        while prefixes.len() > 1
            && prefixes.iter().map(|(prefix, _)| prefix.len()).sum::<usize>() > CACHED_TOKENS
        {
            prefixes.pop_front();
        }
        entry
    }

    /// Feeds the model tokens that start at `position`, and returns its logits for the next one.
    fn read(
        &self,
        tokens: &[u32],
        position: usize,
        cache: &mut Cache,
        cancelled: &dyn Fn() -> bool,
    ) -> Result<Tensor, BoxError> {
        let mut logits = None;
        for (index, chunk) in tokens.chunks(CHUNK).enumerate() {
            if cancelled() {
                return Err("the call was cancelled".into());
            }
            let input = Tensor::new(chunk, &Device::Cpu)?.unsqueeze(0)?;
            logits = Some(self.model.forward(&input, position + index * CHUNK, cache)?);
        }
        Ok(logits.ok_or("the request is empty")?.squeeze(0)?)
    }
}
