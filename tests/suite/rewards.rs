//! The reward library.

use std::time::Duration;

use agentl::reward::*;
use agentl::{BoxError, Dataset, LitAgent, Llm, RewardResult, Rewards};
use serde_json::{Value, json};

use crate::support::provider::*;
use crate::support::*;

/// Returns the row's `said`, by way of one model call, and is scored by one library reward.
struct Parrot(Metric, Option<f64>);

impl LitAgent for Parrot {
    type Input = Value;
    type Expected = ();
    type Output = String;

    async fn rollout(&self, row: Value, llm: &Llm) -> Result<String, BoxError> {
        Ok(llm.ask("", row["said"].as_str().unwrap()).await?)
    }

    fn rewards(&self) -> Rewards<Value, (), String> {
        match self.1 {
            Some(weight) => Rewards::new().weighted(self.0.clone(), weight),
            None => Rewards::new().with(self.0.clone()),
        }
    }
}

fn parrot_trainer() -> agentl::Trainer {
    trainer(Llm::scripted(|request| request.user().to_owned()))
}

async fn rate(metric: Metric, said: &str, wanted: impl Into<Value>) -> RewardResult {
    let row = json!({"said": said, "wanted": wanted.into()});
    parrot_trainer().dev(Parrot(metric, None), row).await.unwrap().rewards.remove(0)
}

#[tokio::test]
async fn token_f1_and_rouge_l_agree_with_python() {
    // From SQuAD 2.0's `compute_f1`, and the `rouge-score` package without stemming.
    for (said, wanted, f1, rouge) in [
        ("The cat sat on the mat.", "the cat sat on the mat", 1.000000, 1.000000),
        ("A cat sat", "The cat was sitting on a mat", 0.285714, 0.200000),
        ("Paris, France", "Paris", 0.666667, 0.666667),
        ("go go go stop", "go stop stop", 0.571429, 0.571429),
        ("d c b a", "a b c d", 1.000000, 0.250000),
        ("It's state-of-the-art!", "its state of the art", 0.333333, 0.727273),
        ("", "something", 0.000000, 0.000000),
        ("the", "a", 1.000000, 0.000000),
        ("3.14 is pi", "pi is 3.14", 1.000000, 0.500000),
        ("Jane  Austen\nwrote it", "JANE AUSTEN", 0.666667, 0.666667),
        ("nothing shared", "other words", 0.000000, 0.000000),
        ("snake_case name", "snake case name", 0.400000, 1.000000),
    ] {
        for (metric, expected) in [(token_f1("wanted"), f1), (rouge_l("wanted"), rouge)] {
            let result = rate(metric, said, wanted).await;
            assert!((result.score.unwrap() - expected).abs() < 1e-6, "{said:?}: {result:?}");
        }
    }
}

#[tokio::test]
async fn each_reward_scores_and_says_what_to_change() {
    let cases: Vec<(Metric, &str, Value, f64, &str)> = vec![
        (exact("wanted"), " ÉTÉ\n", json!("été"), 1.0, ""),
        (exact("wanted"), "It is Paris.", json!("Paris"), 0.0, "must be only \"Paris\""),
        (exact("Wanted"), "4", json!(4), 1.0, ""),
        (contains("wanted"), "It is PARIS.", json!("Paris"), 1.0, ""),
        (contains("wanted"), "It is 42.", json!("4"), 0.0, "must contain"),
        (contains("wanted"), "3.14, 3,000 or 1.3", json!("3"), 0.0, "must contain"),
        (contains("wanted"), "It is 3, or 4.", json!("3"), 1.0, ""),
        (contains("wanted"), "Un café", json!("caf"), 0.0, "must contain"),
        (contains("wanted"), "首都是北京。", json!("北京"), 1.0, ""),
        (numeric("wanted", 0.0), "5 + 3 makes -1,234.5.", json!(-1234.5), 1.0, ""),
        (numeric("wanted", 0.0), "a loss of −$20", json!("-20"), 1.0, ""),
        (numeric("wanted", 0.0), "pages 10-20", json!(20), 1.0, ""),
        (numeric("wanted", 0.1), "about .4", json!(0.3), 1.0, ""),
        (numeric("wanted", 0.1), "3.3", json!(3), 0.0, "last number is 3.3"),
        (numeric("wanted", 0.1), "three", json!(3), 0.0, "no number"),
        (fuzzy("wanted"), "Kitten", json!("sitting"), 4.0 / 7.0, "spelt like"),
        (
            keywords("wanted"),
            "Flights to PARIS",
            json!(["flight", "paris", "price", "date"]),
            0.5,
            "`price`, `date`",
        ),
        (keywords("wanted"), "a b", json!("a; c"), 0.5, "`c`"),
        (forbidden(["bad", "ugly", "evil"]), "A badge, BAD and ugly.", Value::Null, 2.0, "`bad`, `ugly`"),
        (length(2, 3), "one two", Value::Null, 1.0, ""),
        (length(4, 9), "one", Value::Null, 0.25, "at least 4"),
        (length(0, "wanted"), "one two three four", json!(2), 0.5, "at most 2"),
        (regex(r"^\d+$"), "12a", Value::Null, 0.0, r"/^\d+$/"),
        (valid_json(), r#" {"a": [1]} "#, Value::Null, 1.0, ""),
        (valid_json(), "```json\n{}\n```", Value::Null, 0.0, "no fence"),
        (token_cost(4), "twelve bytes", Value::Null, 0.5, "may use 4"),
        (latency(Duration::from_secs(3600)), "a", Value::Null, 1.0, ""),
        (latency(Duration::ZERO), "a", Value::Null, 0.0, "faster"),
        (step_efficiency(4, 6), "a", Value::Null, 0.25, "4 to 6"),
        (tools_called(["search"]), "a", Value::Null, 0.0, "`search`"),
    ];
    for (metric, said, wanted, score, feedback) in cases {
        let result = rate(metric, said, wanted).await;
        assert!((result.score.unwrap() - score).abs() < 1e-9, "{said:?}: {result:?}");
        assert_eq!(result.feedback.is_none(), feedback.is_empty(), "{result:?}");
        assert_says(result.feedback.unwrap_or_default(), &[feedback]);
    }
}

#[tokio::test]
async fn a_reward_does_not_apply_without_its_field() {
    for (metric, wanted) in
        [(exact("wanted"), json!(null)), (numeric("wanted", 0.0), json!("")), (keywords("wanted"), json!([]))]
    {
        let result = rate(metric, "a", wanted).await;
        assert_eq!((result.score, result.error), (None, None));
    }
}

#[tokio::test]
async fn a_mistake_in_a_reward_is_reported_before_any_call() {
    let (llm, spy) = Spy::on(|_| "");
    let rows =
        Dataset::new([json!({"said": "a", "wanted": 1}), json!({"said": "a", "wanted": "many"})]).unwrap();
    for (metric, weight, expected) in [
        (exact("wnated"), None, "`wnated`, which no row has"),
        (numeric("wanted", 0.0), None, "row 2: field `wanted`"),
        (regex("("), None, "bad pattern"),
        (forbidden(["a"]), Some(0.3), "negative weight"),
        (valid_json(), Some(f64::NAN), "weight NaN"),
    ] {
        assert_says(
            trainer(llm.clone()).evaluate(Parrot(metric, weight), rows.clone()).await.unwrap_err(),
            &[expected],
        );
    }
    assert_eq!(spy.count(), 0);
}

#[tokio::test]
async fn a_judge_grades_by_its_rubric_on_the_runs_bill() {
    let provider = Provider::start(|call| {
        says(&format!(r#"{{"reasoning": "Too blunt.", "score": {}}}"#, [7, 70][call.number]))
    })
    .await;
    let trainer = parrot_trainer().judge(provider.llm("umpire"));
    let grade =
        async || trainer.dev(Parrot(judge("Is it polite?"), None), json!({"said": "No."})).await.unwrap();
    let rollout = grade().await;
    assert_eq!(
        (rollout.final_reward, rollout.rewards[0].feedback.as_deref()),
        (Some(0.7), Some("Too blunt."))
    );
    assert_eq!((rollout.usage.calls, rollout.trace.model_calls().count()), (2, 1));
    assert_says(provider.calls()[0].system(), &["Is it polite?"]);
    assert_says(grade().await.unscored_because().unwrap(), &["gave 70"]);
}

#[tokio::test]
#[ignore = "downloads a model"]
async fn embeddings_see_meaning() {
    let metric = embedding("wanted", "local:sentence-transformers/all-MiniLM-L6-v2");
    let near = rate(metric.clone(), "A man is eating a meal.", "A man is eating food.").await.score.unwrap();
    let far = rate(metric, "Stock prices fell sharply.", "A man is eating food.").await.score.unwrap();
    assert!(near > 0.8 && far < 0.2, "{near} and {far}");
}
