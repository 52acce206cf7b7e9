use agentl::*;

#[optimizable_prompt]
pub const SYSTEM: &str = "Be brief.";

fn main() {}
