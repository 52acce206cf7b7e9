use agentl::*;

#[tunable(range = "a".into()..="z".into())]
fn model() -> String {
    "a"
}

fn main() {}
