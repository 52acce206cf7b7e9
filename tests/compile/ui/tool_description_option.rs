use agentl::*;

#[tool(description = "Finds flights")]
fn search(city: &str) -> String {
    city.into()
}

fn main() {}
