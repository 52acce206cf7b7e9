use agentl::*;

#[tool]
fn search(city: &str) -> String {
    city.into()
}

fn main() {}
