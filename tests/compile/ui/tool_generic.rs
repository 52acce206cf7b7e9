use agentl::*;

/// Finds flights.
#[tool]
fn search(city: impl ToString) -> String {
    city.to_string()
}

fn main() {}
