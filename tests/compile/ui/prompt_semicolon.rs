use agentl::*;

#[optimizable_prompt]
fn system() -> Prompt {
    "Be brief.";
}

fn main() {}
