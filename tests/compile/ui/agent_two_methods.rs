use agentl::*;

pub struct Bot;

#[lit_agent]
impl Bot {
    async fn plan(&self, _task: &str) {}

    async fn act(&self, _task: &str) {}
}

fn main() {}
