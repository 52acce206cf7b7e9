"""Starts and measures the programs that the benchmarks compare."""

from __future__ import annotations

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

# The peers would otherwise fetch a price list.
os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"

HERE = Path(__file__).resolve().parent
BUILT = Path(os.environ.get("CARGO_TARGET_DIR", HERE.parent / "target")) / "release"
DRIVER, TUNE, AGENTL = BUILT / "examples/bench_driver", BUILT / "examples/tune", BUILT / "test-agentl"
PEERS = [sys.executable, HERE / "peers.py"]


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
