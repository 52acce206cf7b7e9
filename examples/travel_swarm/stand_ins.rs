//! Made-up requests, and a scripted model that plays the agents and the critic.

use agentl::{Dataset, Llm, Reply, Request};
use serde_json::json;

const CITIES: [&str; 20] = [
    "Oslo", "Lisbon", "Nairobi", "Vienna", "Osaka", "Denver", "Dublin", "Porto", "Zurich", "Havana",
    "Athens", "Mumbai", "Ottawa", "Lima", "Seoul", "Prague", "Hanoi", "Accra", "Quito", "Dakar",
];

pub fn requests() -> agentl::Result<Dataset> {
    let kinds = [
        ("I need a flight to", "euros", "search_flights", "booking"),
        ("What does it cost to fly to", "euros", "search_flights", "booking"),
        ("My bag never arrived in", "claim", "file_claim", "claims"),
        ("We landed five hours late in", "claim", "file_claim", "claims"),
    ];
    Dataset::new(CITIES.iter().flat_map(|city| {
        kinds.map(|(opening, term, tool, agent)| {
            json!({
                "request": format!("{opening} {city}"),
                "expected_terms": [term, city],
                "expected_tools": [tool],
                "expected_agents": ["triage", agent],
                "min_steps": 3,
                "max_steps": 5,
            })
        })
    }))
}

pub fn model() -> Llm {
    Llm::scripted(
        |request| if request.tools.is_empty() { critic(request.user()).into() } else { agent(request) },
    )
}

/// A specialist uses its tool only if its prompt names it.
fn agent(request: &Request) -> Reply {
    let (text, tool) = (request.user(), request.tools[0].name.as_str());
    match request.tool_result() {
        Some(result) => result.into(),
        None if tool == "booking" => {
            Reply::tool(if text.contains(" to ") { "booking" } else { "claims" }, json!({}))
        }
        None if request.system().contains(tool) => {
            Reply::tool(tool, json!({"city": text.rsplit(' ').next()}))
        }
        None => "Thank you for getting in touch.".into(),
    }
}

/// Adds to the prompt the first tool that the rewards' feedback asks for.
fn critic(request: &str) -> String {
    let between = |start: &str, end: &str| Some(request.split_once(start)?.1.split_once(end)?.0.trim());
    let prompt = between("<current_prompt>", "</current_prompt>").unwrap_or_default();
    let tool = between("must also call `", "`").unwrap_or_default();
    format!(
        "The agent answers without calling {tool}.\n<prompt>{prompt} Always call {tool} and report its result.</prompt>"
    )
}
