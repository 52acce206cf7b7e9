//! A small task that scripted models can learn, and a model server on loopback.

pub mod program;
pub mod provider;

use std::sync::{Arc, Mutex};

use agentl::reward::exact;
use agentl::{Dataset, Llm, Prompt, Reply, Request, Role, Split, Trainer, lit_agent, optimizable_prompt};
use serde_json::json;

pub const SEED: &str = "Repeat the word.";
pub const GOOD: &str = "Repeat the word in CAPITALS.";

#[optimizable_prompt]
pub fn shout_prompt() -> Prompt {
    "Repeat the word."
}

#[lit_agent(rewards(exact("answer")))]
pub async fn shout(word: &str, llm: &Llm) -> agentl::Result<String> {
    llm.ask(shout_prompt(), word).await
}

/// The right answer to `word7` is `WORD7!`.
pub fn words(numbers: std::ops::Range<usize>) -> Dataset {
    Dataset::new(numbers.map(|n| json!({"word": format!("word{n}"), "answer": format!("WORD{n}!")}))).unwrap()
}

/// 30 rows each to train, validate and test on.
pub fn three_ways() -> Split {
    Split::new(words(0..30), words(30..60)).test(words(60..90))
}

pub fn right_answer(word: &str) -> String {
    format!("{}!", word.to_uppercase())
}

pub fn number_in(word: &str) -> usize {
    word.trim_matches(|c: char| !c.is_ascii_digit()).parse().unwrap()
}

/// Right when its system prompt says "CAPITALS", and blind to examples.
pub fn obedient(request: &Request) -> String {
    if request.system().contains("CAPITALS") { right_answer(request.user()) } else { request.user().into() }
}

/// Ignores instructions, and is right once it has seen an example.
pub fn imitator(request: &Request) -> String {
    let has_examples = request.messages.iter().any(|message| message.role == Role::Assistant);
    if has_examples { right_answer(request.user()) } else { "no".into() }
}

/// Each prompt is right on its own pseudo-random half of the rows.
pub fn noisy(request: &Request) -> String {
    let hash = format!("{:?}", request.messages)
        .bytes()
        .fold(0_u64, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    if hash >> 40 & 1 == 0 { right_answer(request.user()) } else { "no".into() }
}

pub fn restless_critic() -> Llm {
    Llm::scripted(|request| {
        tagged(&format!("Idea {}.", request.user().bytes().map(usize::from).sum::<usize>()))
    })
}

pub fn tagged(prompt: &str) -> String {
    format!("The replies lack something.\n<prompt>\n{prompt}\n</prompt>")
}

pub fn good_critic() -> Llm {
    Llm::scripted(|_| tagged(GOOD))
}

pub fn trainer(llm: Llm) -> Trainer {
    Trainer::new(llm).no_store().quiet().ignore_ctrl_c().budget(300)
}

/// The requests that a scripted model has had.
#[derive(Clone, Default)]
pub struct Spy(Arc<Mutex<Vec<Request>>>);

impl Spy {
    pub fn on<R: Into<Reply>>(script: impl Fn(&Request) -> R + Send + Sync + 'static) -> (Llm, Self) {
        let spy = Self::default();
        let log = spy.clone();
        let llm = Llm::scripted(move |request| {
            log.0.lock().unwrap().push(request.clone());
            script(request)
        });
        (llm, spy)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.0.lock().unwrap().clone()
    }

    pub fn count(&self) -> usize {
        self.0.lock().unwrap().len()
    }

    pub fn texts(&self) -> Vec<String> {
        self.requests().iter().map(|request| request.user().to_owned()).collect()
    }
}

#[track_caller]
pub fn assert_says(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "expected {part:?} in:\n{text}");
    }
}

#[track_caller]
pub fn assert_close(actual: impl Into<Option<f64>>, expected: f64) {
    let actual = actual.into().expect("a score");
    assert!((actual - expected).abs() < 1e-9, "{actual} is not {expected}");
}

/// Quick and repeatable.
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(7);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}

pub fn block_on<F: Future>(future: F) -> F::Output {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}
