use agentl::*;

struct City(String);

/// Finds flights.
#[tool]
fn search(city: City) -> String {
    city.0
}

fn main() {}
