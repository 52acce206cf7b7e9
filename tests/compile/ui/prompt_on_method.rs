use agentl::*;

pub struct Bot;

impl Bot {
    #[optimizable_prompt]
    fn system(&self) -> Prompt {
        "Be brief."
    }
}

fn main() {}
