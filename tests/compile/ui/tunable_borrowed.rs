use agentl::*;

#[tunable(choices = ["a", "b"])]
fn model() -> &'static str {
    "a"
}

fn main() {}
