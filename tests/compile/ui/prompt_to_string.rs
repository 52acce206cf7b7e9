use agentl::*;

#[optimizable_prompt]
fn system() -> Prompt {
    "Be brief.".into()
}

fn main() {}
