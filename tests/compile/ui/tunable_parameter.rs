use agentl::*;

#[tunable(range = 1..=10)]
fn depth(task: &str) -> u32 {
    1
}

fn main() {}
