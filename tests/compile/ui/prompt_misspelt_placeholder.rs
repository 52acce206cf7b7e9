use agentl::*;

#[optimizable_prompt]
fn system(product: &str) -> Prompt {
    "You route {prodct} tickets."
}

fn main() {}
