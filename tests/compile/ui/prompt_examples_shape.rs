use agentl::*;

#[optimizable_prompt(examples = ["Hello"])]
fn system() -> Prompt {
    "Be brief."
}

fn main() {}
