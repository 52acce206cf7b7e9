use agentl::*;

#[optimizable_prompt]
fn system(product: &str) -> Prompt {
    format!("You route {product} tickets.")
}

fn main() {}
