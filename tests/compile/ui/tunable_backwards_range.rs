use agentl::*;

#[tunable(range = 10..=1)]
fn depth() -> u32 {
    1
}

fn main() {}
