"""The peers' side of the benchmarks. `run.py` starts it, and reads the number on its last line."""

from __future__ import annotations

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.request import Request, urlopen

PROMPT = "You route bank tickets to the right queue. Keep your tone calm, and reply with the queue's name only."


def tickets(count: str) -> list[str]:
    return [f"Ticket {number}: I was charged twice." for number in range(int(count))]


def gepa_cpu(url: str, rows: str) -> float:
    """CPU seconds for one validation pass with a thin adapter."""
    import gepa
    from gepa.core.adapter import EvaluationBatch

    def ask(ticket: str) -> str:
        messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": ticket}]
        body = json.dumps({"model": "m", "messages": messages}).encode()
        with urlopen(Request(f"{url}/chat/completions", body)) as reply:
            return str(json.load(reply)["choices"][0]["message"]["content"])

    class Adapter:
        propose_new_texts = None

        def evaluate(self, batch: list[str], candidate: Any, capture_traces: bool = False) -> Any:
            with ThreadPoolExecutor(16) as pool:
                outputs = list(pool.map(ask, batch))
            return EvaluationBatch(outputs, [float(output == "billing") for output in outputs], None)

    data, start = tickets(rows), time.process_time()
    gepa.optimize({"prompt": PROMPT}, data, data, adapter=Adapter(), reflection_lm=str, max_metric_calls=len(data))
    return time.process_time() - start


def lightning_rate(rows: str, port: str) -> float:
    """No-op rollouts a second in client/server mode, with a tracer that exports nothing."""
    import agentlightning as agl

    class Agent(agl.LitAgent):
        def rollout(self, task: Any, resources: Any, rollout: Any) -> float:
            return 1.0

    rates: list[float] = []

    class QueueAll(agl.Algorithm):
        async def run(self, train_dataset: Any = None, val_dataset: Any = None) -> None:
            store = self.get_store()
            await store.add_resources({"prompt": agl.PromptTemplate(template=PROMPT, engine="f-string")})
            for tasks in [tickets("8"), tickets(rows)]:
                start = time.perf_counter()
                ids = [(await store.enqueue_rollout(input=task, mode="train")).rollout_id for task in tasks]
                done = await store.wait_for_rollouts(rollout_ids=ids, timeout=600)
                rates.append(len(done) / (time.perf_counter() - start))

    runner = agl.LitAgentRunner(tracer=agl.OtelTracer(), poll_interval=0.05, interval_jitter=0.01)
    options = {"n_runners": 2, "port": int(port), "tracer": agl.OtelTracer(), "runner": runner}
    agl.Trainer(algorithm=QueueAll(), **options).fit(Agent(), train_dataset=tickets("1"))
    return rates[-1]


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
