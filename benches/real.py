"""agentl beside DSPy on a real model. Each result is kept, and a run that is cut off goes on where it stopped."""

from __future__ import annotations

import argparse
import json
import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import BUILT, TUNE, run

PEER_ROLLOUTS = 400
TEST_ROWS = 100
# The peer scores each of its candidates on all of these, so its rollouts buy seven candidates.
PEER_VAL_ROWS = 50

Row = dict[str, str]
Result = dict[str, Any]


@dataclass(frozen=True)
class Task:
    folder: Path
    prompt: str

    def rows(self, side: str) -> list[Row]:
        return [json.loads(line) for line in (self.folder / f"{side}.jsonl").read_text().splitlines()]


@dataclass(frozen=True)
class Models:
    url: str
    model: str
    critic: str | None

    @property
    def key(self) -> str:
        return os.environ.get("OPENAI_API_KEY", "none")


def is_right(reply: str, answer: str) -> bool:
    return reply.strip().lower() == answer.strip().lower()


def ours(task: Task, models: Models, seed: int) -> Result:
    """`tune` with half the peer's rollouts. It is given no test rows, so both winners are tested alike."""
    from openai import OpenAI

    options = ["--train", task.folder / "train.jsonl", "--val", task.folder / "val.jsonl", "--prompt", task.prompt]
    options += ["--model", models.model, "--critic", models.critic or models.model]
    command = [TUNE, *options, "--budget", PEER_ROLLOUTS // 2, "--seed", seed, "--resume", "--json"]
    trained = json.loads(run(*command, OPENAI_BASE_URL=models.url).output)
    preamble = [("system", trained["prompt"]), *(turn for example in trained["examples"] for turn in example.items())]
    client, right = OpenAI(base_url=models.url, api_key=models.key), []
    for row in task.rows("test")[:TEST_ROWS]:
        messages: Any = [{"role": role, "content": text} for role, text in [*preamble, ("user", row["input"])]]
        reply = client.chat.completions.create(model=models.model, messages=messages, temperature=0)
        right.append(is_right(reply.choices[0].message.content or "", row["answer"]))
    return {"rollouts": trained["rollouts"], "examples": len(trained["examples"]), "right": right}


def peer(task: Task, models: Models, seed: int) -> Result:
    """DSPy's random search over examples or, given a critic, its GEPA. Its cache of replies makes it resumable."""
    import dspy
    from dspy.utils.exceptions import AdapterParseError

    def lm(name: str, **options: Any) -> Any:
        return dspy.LM(f"openai/{name}", model_type="chat", api_base=models.url, api_key=models.key, **options)

    def examples(side: str) -> list[Any]:
        return [dspy.Example(**row).with_inputs("input") for row in task.rows(side)]

    def metric(row: Any, prediction: Any, trace: Any = None, pred_name: Any = None, pred_trace: Any = None) -> Any:
        right = is_right(prediction.answer, row.answer)
        return dspy.Prediction(score=float(right), feedback=f"Expected {row.answer}") if pred_name else right

    rollouts: list[str] = []

    class Program(dspy.Module):
        def __init__(self) -> None:
            self.predict = dspy.Predict(dspy.Signature("input -> answer", task.prompt))

        def forward(self, input: str) -> Any:
            rollouts.append(input)
            try:
                return self.predict(input=input)
            except AdapterParseError:
                return dspy.Prediction(answer="")

    dspy.configure_cache(disk_cache_dir="dspy")
    # A small model keeps to JSON better than to the markers of the default adapter.
    adapter = dspy.JSONAdapter()
    # An outage must stop the run, and not count as the peer's wrong answers.
    dspy.configure(lm=lm(models.model, temperature=0), adapter=adapter, num_threads=1, max_errors=1)
    if models.critic:
        search = dspy.GEPA(metric, max_metric_calls=PEER_ROLLOUTS, reflection_lm=lm(models.critic), seed=seed)
    else:
        search = dspy.BootstrapFewShotWithRandomSearch(metric, num_candidate_programs=4)
    program = search.compile(Program(), trainset=examples("train"), valset=examples("val")[:PEER_VAL_ROWS])
    spent = len(rollouts)
    tested = dspy.Evaluate(devset=examples("test")[:TEST_ROWS], metric=metric)(program)
    right = [bool(score) for *_, score in tested.results]
    return {"rollouts": spent, "examples": len(program.predict.demos), "right": right}


def summary(result: Result) -> str:
    score = sum(result["right"]) / len(result["right"])
    error = math.sqrt(score * (1 - score) / len(result["right"]))
    return f"{100 * score:.0f} ± {100 * error:.1f} with {result['rollouts']} rollouts and {result['examples']} examples"


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="benches/run real", description=__doc__)
    parser.add_argument("--url", required=True, help="an OpenAI-compatible endpoint; its key is OPENAI_API_KEY")
    parser.add_argument("--model", required=True)
    parser.add_argument("--critic", help="a strong model, to compare rewriting with DSPy's GEPA")
    parser.add_argument("--task", nargs=2, action="append", required=True, metavar=("FOLDER", "PROMPT"))
    parser.add_argument("--seeds", type=int, nargs="*", default=[0], help="agentl runs once for each")
    options = parser.parse_args(arguments)
    models = Models(options.url, options.model, options.critic)
    for task in [Task(Path(folder).resolve(), prompt) for folder, prompt in options.task]:
        for entrant, seed in [(peer, 0), *((ours, seed) for seed in options.seeds)]:
            name = "-".join(map(str, [task.folder.name, models.model, models.critic, entrant.__name__, seed]))
            (folder := BUILT.parent / "real" / name.replace("/", "_")).mkdir(parents=True, exist_ok=True)
            os.chdir(folder)
            if not (kept := Path("result.json")).exists():
                kept.write_text(json.dumps(entrant(task, models, seed)))
            print(f"{task.folder.name}, {entrant.__name__}, seed {seed}: {summary(json.loads(kept.read_text()))}")
