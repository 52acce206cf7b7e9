"""The peers' side of the benchmarks. The suites start it, and read the number on its last line."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.request import Request, urlopen

PROMPT = "You route bank tickets to the right queue. Keep your tone calm, and reply with the queue's name only."


def tickets(count: str) -> list[str]:
    return [f"Ticket {number}: I was charged twice." for number in range(int(count))]


def ask(url: str, model: str, prompt: str, ticket: str) -> str:
    messages = [{"role": "system", "content": prompt}, {"role": "user", "content": ticket}]
    with urlopen(Request(f"{url}/chat/completions", json.dumps({"model": model, "messages": messages}).encode())) as it:
        return str(json.load(it)["choices"][0]["message"]["content"])


def gepa_evaluate(url: str, rows: str) -> None:
    """One validation pass, with a thin adapter."""
    import gepa
    from gepa.core.adapter import EvaluationBatch

    class Adapter:
        propose_new_texts = None

        def evaluate(self, batch: list[str], candidate: Any, capture_traces: bool = False) -> Any:
            with ThreadPoolExecutor(16) as pool:
                outputs = list(pool.map(lambda ticket: ask(url, "m", candidate["prompt"], ticket), batch))
            return EvaluationBatch(outputs, [float(output == "billing") for output in outputs], None)

    data = tickets(rows)
    gepa.optimize({"prompt": PROMPT}, data, data, adapter=Adapter(), reflection_lm=str, max_metric_calls=len(data))


def dspy_evaluate(url: str, rows: str) -> None:
    """With its cache of replies, which is its default and its way to resume, but with no history."""
    import dspy

    dspy.configure_cache(disk_cache_dir=f"dspy-{rows}")
    lm = dspy.LM("openai/dspy", model_type="chat", api_base=url, api_key="none")
    dspy.configure(lm=lm, adapter=dspy.ChatAdapter(), disable_history=True)
    data = [dspy.Example(input=ticket).with_inputs("input") for ticket in tickets(rows)]
    evaluate = dspy.Evaluate(devset=data, metric=lambda row, reply: reply.answer == "billing", num_threads=16)
    assert evaluate(dspy.Predict(dspy.Signature("input -> answer", PROMPT))).score == 100


def lightning(algorithm: Any, rollout: Callable[[str, str], float], rows: str, **options: Any) -> None:
    """Trains with a short poll, and with a tracer that instruments and exports nothing."""
    import agentlightning as agl

    class Agent(agl.LitAgent):
        def rollout(self, task: Any, resources: Any, rollout_: Any) -> float:
            return rollout(resources["prompt"].template, task)

    seed = {"prompt": agl.PromptTemplate(template=PROMPT, engine="f-string")}
    runner = agl.LitAgentRunner(tracer=agl.OtelTracer(), poll_interval=0.05, interval_jitter=0.01)
    trainer = agl.Trainer(
        algorithm=algorithm, initial_resources=seed, tracer=agl.OtelTracer(), runner=runner, **options
    )
    trainer.fit(Agent(), train_dataset=tickets(rows), val_dataset=tickets(rows))


def lightning_queue(rollout: Callable[[str, str], float], rows: str, **options: Any) -> float:
    """Rollouts a second when all are queued at once, after a warm-up."""
    import agentlightning as agl

    rates: list[float] = []

    class QueueAll(agl.Algorithm):
        async def run(self, train_dataset: Any = None, val_dataset: Any = None) -> None:
            store = self.get_store()
            await store.add_resources(self.get_initial_resources())
            for tasks in [tickets("8"), train_dataset]:
                start = time.perf_counter()
                ids = [(await store.enqueue_rollout(input=task, mode="train")).rollout_id for task in tasks]
                done = await store.wait_for_rollouts(rollout_ids=ids, timeout=600)
                assert [it.status for it in done] == ["succeeded"] * len(tasks)
                rates.append(len(done) / (time.perf_counter() - start))

    lightning(QueueAll(), rollout, rows, **options)
    return rates[-1]


def lightning_rate(rows: str, port: str) -> float:
    """No-op rollouts in client/server mode."""
    return lightning_queue(lambda prompt, task: 1.0, rows, n_runners=2, port=int(port))


def lightning_evaluate(url: str, rows: str) -> float:
    """In its default mode, client/server, with the thinnest model client."""
    from harness import free_port

    return lightning_queue(lambda *sent: float(ask(url, "m", *sent) == "billing"), rows, n_runners=2, port=free_port())


def lightning_apo(url: str, rows: str, port: str) -> float:
    """Seconds for the search alone, without the start of its processes."""
    import agentlightning as agl
    from agentlightning.algorithm.apo import APO
    from openai import AsyncOpenAI

    seconds: list[float] = []

    class Timed(APO):
        async def run(self, train_dataset: Any = None, val_dataset: Any = None) -> None:
            start = time.perf_counter()
            await super().run(train_dataset, val_dataset)
            seconds.append(time.perf_counter() - start)

    models = {"gradient_model": "critic", "apply_edit_model": "critic"}
    search = Timed(AsyncOpenAI(base_url=url, api_key="none"), beam_width=2, branch_factor=2, beam_rounds=2, **models)
    options = {"n_runners": 4, "port": int(port), "adapter": agl.TraceToMessages()}
    lightning(search, lambda *sent: float(ask(url, "fallible", *sent) == "billing"), rows, **options)
    return seconds[0]


def pandas_load(file: str) -> float:
    """Seconds to read a file with every cell as text, as agentl reads it."""
    import pandas

    start = time.perf_counter()
    if file.endswith(".csv"):
        pandas.read_csv(file, dtype=str, keep_default_na=False)
    else:
        pandas.read_json(file, lines=True, dtype=False)
    return time.perf_counter() - start


if __name__ == "__main__":
    print(globals()[sys.argv[1]](*sys.argv[2:]))
