use agentl::*;

struct Ticket(String);

#[reward]
fn short(output: &str) -> bool {
    output.len() < 9
}

#[lit_agent(rewards(short))]
async fn answer(ticket: &Ticket) -> String {
    ticket.0.clone()
}

fn main() {}
