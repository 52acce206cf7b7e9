use agentl::*;

#[optimizable_prompt]
fn system() -> String {
    "Be brief."
}

fn main() {}
