//! `apply` on files that are never compiled, which lets it meet many texts quickly.

use std::path::Path;
use std::sync::Arc;

use agentl::__private::{Declaration, LayoutCache, prompt};
use agentl::{Candidates, Dataset, Llm, Outcome, Slot, Trainer, lit_agent};
use proptest::prelude::*;

const BEFORE: &str = "\u{feff}// é\nfn other() -> &'static str { \"seed\" }\n#[optimizable_prompt]\nfn system() -> Prompt {\n    ";
const AFTER: &str = " // why\n}\n";

/// An agent whose prompt claims to be declared in a file of the test's choosing.
struct Planted(&'static Arc<Slot>);

#[lit_agent]
impl Planted {
    async fn run(&self, _row: u8) -> bool {
        thread_local!(static LAYOUT: LayoutCache = LayoutCache::default());
        prompt(self.0, &LAYOUT, &[]).to_string() != "seed"
    }
}

fn train(file: &Path, text: &str) -> Outcome {
    std::fs::write(file, format!("{BEFORE}\"seed\"{AFTER}")).unwrap();
    let source = ("", &*file.to_string_lossy().into_owned().leak(), 4, "system");
    let slot = Box::leak(Box::new(Declaration { name: "system", frozen: false, source }.prompt("seed", &[])));
    let trainer = Trainer::new(Llm::scripted(|_| ""))
        .no_store()
        .quiet()
        .ignore_ctrl_c()
        .optimizer(Candidates::prompts("system", [text]));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(trainer.fit(Planted(slot), Dataset::new([1, 2]).unwrap())).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_text_comes_out_the_same_and_nothing_else_changes(text in "[\"#\\\\{}\n\r\t\0 'é\u{202e}\u{301}/*]{0,12}|\"#{250,260}") {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("main.rs");
        train(&file, &text).apply().unwrap();
        let source = std::fs::read_to_string(file).unwrap();
        let literal = source.strip_prefix(BEFORE).and_then(|rest| rest.strip_suffix(AFTER)).unwrap();
        prop_assert_eq!(syn::parse_str::<syn::LitStr>(literal).unwrap().value(), text);
    }
}

#[test]
fn a_prompt_that_was_edited_or_removed_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("main.rs");
    let outcome = train(&file, "trained");
    for (edited, expected) in [
        (format!("{BEFORE}\"edited\"{AFTER}"), "has changed in the source"),
        (String::new(), "no longer there"),
    ] {
        std::fs::write(&file, &edited).unwrap();
        assert!(outcome.apply().unwrap_err().to_string().contains(expected));
        assert_eq!(std::fs::read_to_string(&file).unwrap(), edited);
    }
}
