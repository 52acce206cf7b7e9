use agentl::*;

pub struct Bot;

impl Bot {
    #[lit_agent]
    async fn answer(&self, question: &str) -> bool {
        question.is_empty()
    }
}

fn main() {}
