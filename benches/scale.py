"""Each feature at a usual size and at ten times that, through each interface."""

from __future__ import annotations

import os
import resource
import shutil
import time
from pathlib import Path

from harness import AGENTL, DRIVER, Run, model, run

# What grows, its option, its usual size, and the other options.
WORKLOADS = [
    ("rows evaluated", "--rows", 10_000, ""),
    ("bytes of prompt", "--prompt-bytes", 10_000, ""),
    ("steps in a trace", "--steps", 5, "--rows 200"),
    ("prompts trained", "--prompts", 2, "--budget 500"),
    ("rows to train on", "--rows", 10_000, "--budget 500"),
    ("rollouts of training", "--budget", 500, ""),
    ("rollouts in flight", "--concurrency", 1000, "--rows 10000"),
]


def compare(title: str, small: Run, large: Run) -> None:
    times = f"{small.seconds:.2f} s, then {large.seconds:.2f} s ({large.seconds / small.seconds:.1f} times)"
    print(f"{title}: {times}; {small.megabytes:.0f} MB, then {large.megabytes:.0f} MB")


def fresh(*options: object) -> Run:
    shutil.rmtree(".agentl", ignore_errors=True)
    return run(DRIVER, "run", *options)


def scale() -> None:
    """The library, and workers over HTTP. AGENTL_TEST_POSTGRES adds PostgreSQL."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    interfaces = {"library": [], "SQLite": ["--queue", ".agentl"]}
    if postgres := os.environ.get("AGENTL_TEST_POSTGRES"):
        interfaces["PostgreSQL"] = ["--queue", postgres]
    with model(0) as url:
        for title, option, usual, others in WORKLOADS:
            for name, queue in interfaces.items():
                runs = (fresh(url, option, size, *others.split(), *queue) for size in [usual, 10 * usual])
                compare(f"{usual} {title}, {name}", *runs)
    print(f"nine rewards on ten times the text: {run(DRIVER, 'rewards').figure:.1f} times the time")


def commands() -> None:
    """What is done with a stored run, and training a program, from the command line."""
    Path("seed.toml").write_text('format = 1\n[prompts.system]\ntext = "Route the ticket."')
    with model(0) as url:

        def measure(rows: int) -> dict[str, Run]:
            fresh(url, "--rows", rows)
            program = ["--prompts", "seed.toml", "--data", "rows.csv", "--model", "critic", "--", "echo", "0.5"]
            return {
                "resuming": run(DRIVER, "run", url, "--rows", rows, AGENTL_RESUME="1"),
                "report": run(AGENTL, "report", 1, "--out", "report.html"),
                "export": run(AGENTL, "export", 1, "--format", "messages"),
                "training a program": run(AGENTL, "train", "--budget", 500, *program, OPENAI_BASE_URL=url),
            }

        small, large = measure(10_000), measure(100_000)
    for name in small:
        compare(f"10000 rows, {name}", small[name], large[name])
    print(f"the larger report opens in {page_load(Path('report.html')):.2f} s")


def page_load(page: Path) -> float:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        start = time.perf_counter()
        tab.goto(page.resolve().as_uri())
        return time.perf_counter() - start
