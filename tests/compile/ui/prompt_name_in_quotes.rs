use agentl::*;

#[optimizable_prompt(name = "router")]
fn system() -> Prompt {
    "Be brief."
}

fn main() {}
