use agentl::*;

#[tunable(range = 1..10)]
fn depth() -> u32 {
    1
}

fn main() {}
