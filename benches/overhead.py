"""What agentl itself costs, beside what the peers do."""

from __future__ import annotations

import json
import os
import time
from pathlib import Path

from harness import AGENTL, DRIVER, PEERS, background, free_port, model, run


def cpu() -> None:
    """CPU time for a rollout with one model call over HTTP. agentl's store is on, and its start-up counts."""
    with model(0) as url:
        ours = run(DRIVER, "run", url, "--rows", 10_000).cpu / 10_000
        print(f"agentl: {1e3 * ours:.3f} ms")
        # Two sizes, so that a peer is not charged for its imports and start-up.
        for peer, few, many in [("gepa", 1000, 11_000), ("dspy", 200, 2200), ("lightning", 50, 550)]:
            small, large = (run(*PEERS, f"{peer}_evaluate", url, rows).cpu for rows in [few, many])
            each = (large - small) / (many - few)
            print(f"{peer}: {1e3 * each:.3f} ms, {each / ours:.1f} times as much")


def overhead() -> None:
    with model(50) as url:
        share = (25_600 / 256 * 0.05) / run(DRIVER, "run", url, "--rows", 25_600, "--concurrency", 256).figure
        print(f"256 slots of 50 ms calls: {share:.1%} of the possible rate")
    with model(0) as url:
        print(f"the proxy adds {run(DRIVER, 'proxy', url).figure:.2f} ms")
    for size in [4, 100, 10_000]:
        seed, loaded = (run(DRIVER, "render", size, *flags).figure for flags in [[], ["--loaded"]])
        print(f"rendering with a value of {size} bytes: {seed:.2f} times format!, and {loaded:.2f} once loaded")


def workers() -> None:
    """The queue. AGENTL_TEST_POSTGRES adds PostgreSQL."""
    peer = run(*PEERS, "lightning_rate", 300, free_port()).figure
    print(f"Agent Lightning: {peer:.0f} rollouts a second")
    for name, store in [("SQLite", "queue"), ("PostgreSQL", os.environ.get("AGENTL_TEST_POSTGRES"))]:
        if store:
            with background(DRIVER, "worker", f"http://127.0.0.1:{(port := free_port())}", 2, 64):
                rate = run(DRIVER, "queue", store, port, 30_000).figure
            wake = run(DRIVER, "wake", store).figure
            print(f"{name}: {rate:.0f} a second, {rate / peer:.0f} times as many; a worker wakes in {wake:.1f} ms")
    with (
        background(AGENTL, "server", "start", "--port", port := free_port()) as server,
        background(DRIVER, "worker", f"http://127.0.0.1:{port}", 1000, 1) as idle,
    ):
        time.sleep(8)
        sizes = [run("ps", "-o", "rss=", "-p", process.pid).figure / 1024 for process in (server, idle)]
        print(f"1,000 idle workers: {sizes[0]:.0f} MB in the server, {sizes[1]:.0f} MB in their process")


def data() -> None:
    """Loading a file."""
    for count in [100_000, 1_000_000]:
        rows = [
            (str(n), f"Ticket {n}, about a card that was charged {n % 9} times", f"q{n % 20}") for n in range(count)
        ]
        Path("big.csv").write_text("id,text,queue\n" + "".join(f'{a},"{b}",{c}\n' for a, b, c in rows))
        lines = (json.dumps({"id": a, "text": b, "queue": c}) + "\n" for a, b, c in rows)
        Path("big.jsonl").write_text("".join(lines))
        for file in ["big.csv", "big.jsonl"]:
            ours, theirs = run(DRIVER, "load", file).figure, run(*PEERS, "pandas_load", file).figure
            print(f"{count} rows of {file}: {ours:.2f} s; pandas {theirs:.2f} s, {theirs / ours:.1f} times as long")
