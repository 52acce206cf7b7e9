use agentl::*;

#[optimizable_prompt]
fn system() -> Prompt {
    let tone = "brief";
    "Be {tone}."
}

fn main() {}
