use agentl::*;

pub struct Bot;

#[lit_agent]
impl Bot {
    async fn answer(&mut self, question: &str) -> bool {
        question.is_empty()
    }
}

fn main() {}
