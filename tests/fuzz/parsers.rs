//! The parsers that agentl has of its own. They are private, so their files are compiled in.
#![no_main]
#![allow(dead_code)]

#[path = "../../agentl/src/message.rs"]
mod message;
#[path = "../../agentl/src/optimize/critic/reply.rs"]
mod reply;
#[path = "../../agentl/src/apply/syntax.rs"]
mod syntax;
#[path = "../../agentl/src/template.rs"]
mod template;

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (text, current) = input.split_once('\x01').unwrap_or((input, ""));
    templates_agree(text);
    a_revision_is_part_of_the_reply(text, current);
    source_reads_back(text);
});

/// The compile-time check and both ways to render find the same placeholders, and a value stays text.
fn templates_agree(text: &str) {
    const VALUE: &str = "{a}}";
    let names: Vec<_> = template::placeholders(text).into_iter().collect();
    assert!(names.iter().all(|name| template::has_placeholder(text, name)));
    assert!(template::unknown_placeholder(text, &names).is_none());
    let mut rendered = String::new();
    template::render(text, |name| names.contains(&name).then_some(VALUE).or_else(|| panic!("{name}")), &mut rendered);
    let in_pieces = template::pieces(text).map(|(literal, name)| literal + name.map_or("", |_| VALUE));
    assert_eq!(rendered, in_pieces.collect::<String>());
}

fn a_revision_is_part_of_the_reply(text: &str, current: &str) {
    if let Ok((revision, _)) = reply::revision(&text.into(), current) {
        assert!(!revision.is_empty() && text.contains(&revision));
        assert!(!revision.contains("<prompt>") || current.contains("<prompt>"));
    }
    if !text.trim().is_empty() && !text.contains(['<', '`']) {
        let (revision, _) = reply::revision(&format!("Why.\n<prompt>{text}</prompt>").into(), current).unwrap();
        assert_eq!(revision, text.trim());
    }
}

/// Also from a file with Windows line ends.
fn source_reads_back(text: &str) {
    let literal = syntax::literal(text);
    for source in [literal.replace('\n', "\r\n"), literal] {
        assert_eq!(syntax::string(&syn::parse_str(&source).unwrap()).as_deref(), Some(text));
    }
}
