use agentl::*;

#[optimizable_prompt]
async fn system() -> Prompt {
    "Be brief."
}

fn main() {}
