"""Measures agentl beside its peers, in one run. `benches/run` builds and installs what it needs."""

from __future__ import annotations

import argparse
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILT = Path(os.environ.get("CARGO_TARGET_DIR", HERE.parent / "target")) / "release"
DRIVER, TUNE, AGENTL = BUILT / "examples/bench_driver", BUILT / "examples/tune", BUILT / "test-agentl"
PEERS = [sys.executable, HERE / "peers.py"]
TUNED_GEPA = ["val_size=50", "reflection_minibatch_size=10", 'candidate_selection_strategy="current_best"']


@dataclass(frozen=True)
class Run:
    output: str
    seconds: float
    cpu: float
    megabytes: float

    @property
    def figure(self) -> float:
        return float(self.output.splitlines()[-1])


def run(*command: object, **variables: str) -> Run:
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=errors, env=os.environ | variables)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = status
        output.seek(0)
        errors.seek(0)
        if status:
            raise SystemExit(f"{command} failed:\n{errors.read()[-2000:]}")
        return Run(output.read(), time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


@contextmanager
def background(*command: object) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as it:
        try:
            yield it
        finally:
            it.kill()


@contextmanager
def model(milliseconds: int) -> Iterator[str]:
    with background(DRIVER, "model", milliseconds) as server:
        assert server.stdout
        yield server.stdout.readline().strip()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def play(title: str, options: str, *entrant: object) -> None:
    arena = [sys.executable, HERE / "arena/arena.py", "--first-seed", 5000, *options.split()]
    print(f"{title}, {options}: {run(*arena, '--', *entrant).output.strip()}")


def arena() -> None:
    """Search quality, on worlds that the optimiser was not tuned on."""
    ours = [HERE / "arena/entrants/agentl.sh", TUNE]
    gepa = [sys.executable, HERE / "arena/entrants/gepa_peer.py", *TUNED_GEPA]
    for regime in ["steady", "rough", "flat"]:
        for budget in [500, 1000]:
            play("agentl", f"--regime {regime} --budget {budget} --worlds 100", *ours)
        for budget in [1000] if regime == "flat" else [1000, 2000]:
            play("tuned GEPA", f"--regime {regime} --budget {budget} --worlds 100", *gepa)
    for regime in ["steady", "rough", "inert"]:
        play("agentl", f"--regime {regime} --budget 700 --worlds 200 --test-rows 100", *ours)
    play("agentl's Apo", "--regime steady --budget 1500 --worlds 100", *ours, "--apo")


def timed() -> None:
    """Wall time with slow models."""
    play("agentl", "--timed --budget 350 --worlds 40", HERE / "arena/entrants/agentl.sh", TUNE)
    gepa = [sys.executable, HERE / "arena/entrants/gepa_peer.py", *TUNED_GEPA, "wide=4"]
    play("tuned GEPA", "--timed --budget 1000 --worlds 40", *gepa)


def overhead() -> None:
    """What agentl itself costs, with its store on."""
    with model(0) as url:
        for rows in [10_000, 100_000]:
            ours = run(DRIVER, "evaluate", url, rows, 16)
            print(f"{rows} rollouts: {1e3 * ours.cpu / rows:.3f} ms of CPU each, {ours.megabytes:.0f} MB")
        resumed = run(DRIVER, "evaluate", url, rows, 16, AGENTL_RESUME="1")
        print(f"resuming them: {resumed.seconds:.2f} s, {resumed.megabytes:.0f} MB")
        print(f"their report: written in {run(AGENTL, 'report', 2, '--out', 'report.html').seconds:.2f} s", end="")
        print(f", opened in {page_load(Path('report.html')):.2f} s")
        gepa = run(*PEERS, "gepa_cpu", url, 10_000).figure / 10_000
        print(f"GEPA: {1e3 * gepa:.3f} ms of CPU each, {gepa / (ours.cpu / rows):.1f} times as much")
        print(f"the proxy adds {run(DRIVER, 'proxy', url).figure:.2f} ms")
    with model(50) as url:
        share = (25_600 / 256 * 0.05) / run(DRIVER, "evaluate", url, 25_600, 256).figure
        print(f"256 slots of 50 ms calls: {share:.0%} of the possible rate")
    print(f"rendering a prompt: {run(DRIVER, 'render').figure:.1f} times format!")
    print(f"nine rewards on ten times the text: {run(DRIVER, 'rewards').figure:.1f} times the time")


def page_load(page: Path) -> float:
    from shutil import which

    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=which("chromium")).new_page()
        start = time.perf_counter()
        tab.goto(page.resolve().as_uri())
        return time.perf_counter() - start


def workers() -> None:
    """The queue. AGENTL_TEST_POSTGRES adds PostgreSQL."""
    peer = run(*PEERS, "lightning_rate", 300, free_port()).figure
    print(f"Agent Lightning: {peer:.0f} rollouts a second")
    for name, store in [("SQLite", "queue"), ("PostgreSQL", os.environ.get("AGENTL_TEST_POSTGRES"))]:
        if store:
            with background(DRIVER, "worker", f"http://127.0.0.1:{(port := free_port())}", 32):
                rate = run(DRIVER, "queue", store, port, 10_000).figure
            wake = run(DRIVER, "wake", store).figure
            print(f"{name}: {rate:.0f} a second, {rate / peer:.0f} times as many; a worker wakes in {wake:.1f} ms")
    with (
        background(AGENTL, "server", "start", "--port", port := free_port()) as server,
        background(DRIVER, "worker", f"http://127.0.0.1:{port}", 1000) as idle,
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


def macros() -> None:
    """What 100 annotated items add to `cargo check`."""
    items = """
        #[optimizable_prompt] pub fn prompt_N(a: &str) -> Prompt { "Say {a}." }
        #[reward(weight = 0.5)] pub fn reward_N(output: &str) -> bool { output.is_empty() }
        #[tunable(range = 1..=9)] pub fn value_N() -> u32 { 1 }
        #[tool] #[doc = "A tool."] pub fn tool_N(a: &str, b: u32) -> String { a.repeat(b as usize) }
        #[lit_agent(rewards(reward_N))] pub async fn agent_N(a: &str, llm: &Llm) -> Result<String> {
            llm.chat(prompt_N(a)).tools([tool_N::TOOL]).send(a).await
        }"""
    Path("src").mkdir()
    dependency = f'agentl = {{ path = "{HERE.parent / "agentl"}", default-features = false }}'
    Path("Cargo.toml").write_text(f'[package]\nname = "many"\nedition = "2024"\n[dependencies]\n{dependency}')
    Path("Cargo.lock").write_text((HERE.parent / "Cargo.lock").read_text())
    seconds = []
    for groups in [0, 0, 20]:
        Path("src/lib.rs").write_text(
            "pub use agentl::*;" + "".join(items.replace("_N", f"_{n}") for n in range(groups))
        )
        seconds.append(
            run("cargo", "check", CARGO_INCREMENTAL="0", CARGO_TARGET_DIR=str(BUILT.parent / "macros")).seconds
        )
    print(f"100 annotated items add {seconds[2] - seconds[1]:.2f} s to an empty crate's cargo check")


SUITES: dict[str, Callable[[], None]] = {it.__name__: it for it in [overhead, workers, data, macros, timed, arena]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"some of {', '.join(SUITES)} (default: all)")
    # Agent Lightning's dependencies would otherwise fetch a price list.
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
    for name in parser.parse_args().suites or SUITES:
        print(f"\n# {name}")
        with tempfile.TemporaryDirectory() as scratch:
            os.chdir(scratch)
            SUITES[name]()
            os.chdir(HERE)


if __name__ == "__main__":
    main()
