use agentl::*;

#[optimizable_prompt]
fn system(product: &str) -> Prompt {
    "You route tickets."
}

fn main() {}
