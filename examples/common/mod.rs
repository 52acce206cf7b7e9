//! Shared by the examples that can run with no model.

use agentl::Llm;

/// The model that `MODEL` names, or else the example's scripted stand-in.
pub fn model_or(scripted: Llm) -> agentl::Result<Llm> {
    Ok(Llm::from_env()?.unwrap_or_else(|| {
        eprintln!("This runs on a scripted model, so its scores show how agentl works, not what it gains.");
        eprintln!("Set MODEL to use a real one.\n");
        scripted
    }))
}

/// Takes the last name in a request for its destination, and wraps it in a sentence unless told or shown not to.
/// As the critic, it tells itself so.
#[allow(dead_code, reason = "not every example uses it")]
pub fn travel_clerk() -> Llm {
    Llm::scripted(|request| {
        let mut words = request.user().split(|c: char| !c.is_alphabetic());
        let city =
            words.rfind(|word| word.len() > 2 && word.starts_with(char::is_uppercase)).unwrap_or("nowhere");
        match request.system() {
            "" => "It answers in sentences.\n<prompt>Reply with the destination city only.</prompt>".into(),
            system if system.contains("only") || request.messages.len() > 2 => city.into(),
            _ => format!("The destination is {city}."),
        }
    })
}
