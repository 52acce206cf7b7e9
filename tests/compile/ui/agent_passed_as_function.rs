use agentl::*;

#[reward]
fn short(output: &str) -> bool {
    output.len() < 9
}

#[lit_agent(rewards(short))]
async fn answer(question: &str) -> String {
    question.into()
}

pub async fn train(trainer: Trainer, data: Dataset) {
    let _ = trainer.fit(answer, data);
}

fn main() {}
