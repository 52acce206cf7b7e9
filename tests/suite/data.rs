//! Data sets and splits.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use agentl::{Dataset, Llm, Optimizer, Search, Split, lit_agent};
use proptest::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::support::*;

fn open(name: &str, contents: impl AsRef<[u8]>) -> agentl::Result<Dataset> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), contents).unwrap();
    Dataset::open(folder.path().join(name))
}

fn rows(name: &str, contents: impl AsRef<[u8]>) -> Vec<Value> {
    open(name, contents).unwrap().rows().collect()
}

#[test]
fn files_as_people_save_them_give_the_same_rows() {
    let clean = [
        json!({"the_input": "a, b\nc", "answer": "007"}),
        json!({"the_input": "é", "answer": "NA"}),
        json!({"the_input": "x", "answer": "1.10"}),
    ];
    let csv = "the_input,answer\n\"a, b\nc\",007\né,NA\nx,1.10\n";
    let lines = clean.iter().map(Value::to_string).collect::<Vec<_>>();
    let utf16: Vec<u8> = format!("\u{feff}{csv}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(rows("a.csv", utf16), clean);
    for (name, contents) in [
        ("a.csv", csv.to_owned()),
        ("a.CSV", format!("\u{feff}{}", csv.replace('\n', "\r\n"))),
        ("a.csv", "sep=;\nThe Input;ANSWER \n\"a, b\nc\";007\n;\n\né;NA\nx;1.10".into()),
        ("a.csv", format!("Tickets for May,\n,\n{csv},\n")),
        ("a.csv", format!("Tickets\n\n{csv}")),
        ("a.csv", ",the_input,answer,\n0,\"a, b\nc\",007,\n1,é,NA,\n2,x,1.10,\n".into()),
        ("a.tsv", "the_input\tanswer\n\"a, b\nc\"\t007\né\tNA\nx\t1.10\n".into()),
        ("a.jsonl", format!("\u{feff}{}\r\n\r\n", lines.join("\r\n\r\n"))),
        ("a.json", serde_json::to_string_pretty(&clean).unwrap()),
        ("a.json", lines.join("\n")),
    ] {
        assert_eq!(rows(name, &contents), clean, "{contents}");
    }
    assert_eq!(rows("a.csv", ",Title,\n,a,b\n,1,2\n"), [json!({"a": "1", "b": "2"})]);
    assert_eq!(rows("a.csv", ",text\n0,a\n1,b\n"), [json!({"text": "a"}), json!({"text": "b"})]);
    assert_eq!(rows("a.csv", "a,b\n5\" pipe,\"x\ny\"\n"), [json!({"a": "5\" pipe", "b": "x\ny"})]);
}

#[test]
fn a_bad_file_names_its_line_and_the_cause() {
    for (name, contents, expected) in [
        ("a.csv", &b"a,b\r\n1,2\r\n\r\n1,2,3\r\n1,2\r\n"[..], ["a.csv:4", "past the last column"]),
        ("a.csv", b"a,b\n1,2\n1\n", ["a.csv:3", "before the column `b`"]),
        ("a.csv", b"a,b\n1,2\n1,\"2\n3,4\n", ["a.csv:3", "never closes"]),
        ("a.tsv", b"a\tb\n\"hello\t1\nx\t2\n\"bye\t3\ny\t4\n", ["a.tsv:2", "never closes"]),
        ("a.csv", b"a,b\n1,2\nA,B\n", ["a.csv:3", "repeats the header"]),
        ("a.csv", b"a,A\n1,2\n", ["a.csv:1", "both named `a`"]),
        ("a.csv", b"a,b\n1,caf\xe9\n", ["a.csv:2", "UTF-8"]),
        ("a.csv", b"a,b\n", ["a.csv", "no rows"]),
        ("a.jsonl", b"{}\n\n{\"a\": }\n", ["a.jsonl:3", "not valid JSON"]),
        ("a.jsonl", b"{}\n7\n", ["a.jsonl:2", "must be an object"]),
        ("a.yaml", b"a: 1", ["a.yaml", ".jsonl"]),
    ] {
        assert_says(open(name, contents).unwrap_err(), &expected);
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Priority {
    VeryHigh,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Typed {
    code: String,
    max_steps: u8,
    share: Option<f64>,
    urgent: bool,
    priority: Priority,
    tags: Vec<String>,
}

#[lit_agent]
async fn reads_types(row: Typed) -> bool {
    row == Typed {
        code: "007".into(),
        max_steps: 3,
        share: None,
        urgent: true,
        priority: Priority::VeryHigh,
        tags: vec!["a".into(), "b c".into()],
    }
}

#[tokio::test]
async fn the_type_decides_what_a_cell_means() {
    let header = "Code,Max-Steps,share,urgent,priority,tags\n";
    let lists = ["a; b c", "\"a, b c\"", "a|b c", "\"['a', 'b c']\"", r#""[""a"", ""b c""]""#];
    let body: String = lists.iter().map(|list| format!("007, 3,,TRUE,very high,{list}\n")).collect();
    let trainer = trainer(Llm::scripted(|_| ""));
    assert_eq!(
        trainer
            .evaluate(reads_types::AGENT, open("a.csv", header.to_owned() + &body).unwrap())
            .await
            .unwrap()
            .score,
        1.0
    );

    let bad = open("a.csv", format!("{header}{body}007,three,,no,VeryHigh,\n")).unwrap();
    assert_says(
        trainer.evaluate(reads_types::AGENT, bad).await.unwrap_err(),
        &["a.csv:7", "field `max_steps`", "\"three\""],
    );
    let signed = open("a.csv", format!("{header}007,3,,no,VeryHigh-,\n")).unwrap();
    assert_says(
        trainer.evaluate(reads_types::AGENT, signed).await.unwrap_err(),
        &["unknown variant `VeryHigh-`"],
    );
    let (llm, spy) = Spy::on(obedient);
    let error = crate::support::trainer(llm)
        .fit(shout::AGENT, open("a.csv", "wrod,answer\na,b\n").unwrap())
        .await
        .unwrap_err();
    assert_says(error, &["a.csv:2", "missing field `word`", "the row has `wrod`, `answer`"]);
    assert_eq!(spy.count(), 0);
}

#[derive(Serialize, Deserialize)]
struct Label {
    #[serde(alias = "team")]
    queue: String,
    note: Option<String>,
    source: Option<String>,
}

#[lit_agent(expected = Label, rewards(agentl::reward::exact("answer")))]
async fn takes_any_field(row: &Value) -> String {
    row.to_string()
}

#[tokio::test]
async fn an_input_that_takes_any_field_is_not_given_the_answer() {
    for row in [
        json!({"text": "hi", "Answer": "a", "queue": "b"}),
        json!({"text": "hi", "answer": "a", "team": "b"}),
    ] {
        let rollout = trainer(Llm::scripted(|_| "")).dev(takes_any_field::AGENT, row).await.unwrap();
        assert_eq!(rollout.output.unwrap(), r#"{"text":"hi"}"#);
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn any_table_comes_back_the_same(
        cells in prop::collection::vec(["[x-z][x-z,;|\" \n]{0,6}", "[x-z,;|\" \n]{0,6}"], 1..6),
        separator in "[,;\t]",
    ) {
        let quoted = |cell: &String| if cell.contains(['"', '\n']) || cell.contains(&separator) { format!("\"{}\"", cell.replace('"', "\"\"")) } else { cell.clone() };
        let body: String = cells.iter().map(|[a, b]| format!("{}{separator}{}\n", quoted(a), quoted(b))).collect();
        let expected: Vec<_> = cells.iter().map(|[a, b]| json!({"a": a, "b": b})).collect();
        prop_assert_eq!(rows("a.csv", format!("a{separator}b\n{body}")), expected);
    }
}

/// Notes which rows a search may use.
struct Survey(Arc<Mutex<[Vec<Value>; 2]>>);

impl Optimizer for Survey {
    async fn optimize(&self, search: &mut Search) -> agentl::Result<()> {
        for (side, rows) in [search.train_rows(), search.val_rows()].into_iter().enumerate() {
            search.run(&[agentl::Candidate::SEED], &rows).await?;
            let task = |&row| search.rollout(agentl::Candidate::SEED, row).unwrap().unwrap().task;
            self.0.lock().unwrap()[side] = rows.iter().map(task).collect();
        }
        Ok(())
    }
}

async fn sides(rows: &[Value], seed: u64, split: impl Fn(Split) -> Split) -> [Vec<Value>; 3] {
    let seen = Arc::<Mutex<[Vec<Value>; 2]>>::default();
    let trainer = trainer(Llm::scripted(obedient)).optimizer(Survey(seen.clone())).seed(seed).budget(1000);
    trainer.fit(shout::AGENT, split(Dataset::new(rows).unwrap().into())).await.unwrap();
    let [train, val] = seen.lock().unwrap().clone();
    let test = rows.iter().filter(|row| !train.contains(row) && !val.contains(row)).cloned().collect();
    [train, val, test]
}

#[tokio::test]
async fn splits_are_seeded_stratified_and_grouped() {
    let row = |n: usize| json!({"word": format!("word{}", n % 100), "answer": n, "customer": n % 100 / 4, "region": n % 100 % 7, "rare": n.is_multiple_of(10)});
    let rows: Vec<_> = (0..100).map(row).collect();
    let plain = sides(&rows, 1, |split| split).await;
    assert_eq!(plain.each_ref().map(Vec::len), [35, 35, 30]);
    assert_eq!(plain[0], sides(&rows.iter().rev().cloned().collect::<Vec<_>>(), 1, |split| split).await[0]);
    assert_ne!(plain[0], sides(&rows, 2, |split| split).await[0]);

    for seed in 0..5 {
        let stratified = sides(&rows, seed, |split| split.stratify_by("rare")).await;
        assert!(
            stratified
                .iter()
                .all(|side| (3..=4).contains(&side.iter().filter(|row| row["rare"] == true).count()))
        );
    }
    let with_repeats: Vec<_> = (0..150).map(row).collect();
    for (field, sides) in [
        ("region", sides(&rows, 0, |split| split.group_by("region")).await),
        ("word", sides(&with_repeats, 0, |split| split).await),
        ("customer", sides(&rows, 0, |split| split.group_by("customer")).await),
    ] {
        let [train, val, test] =
            sides.map(|side| side.iter().map(|row| row[field].clone()).collect::<HashSet<_>>());
        assert!(
            train.is_disjoint(&val) && train.is_disjoint(&test) && val.is_disjoint(&test) && !test.is_empty()
        );
    }
}
