"""Measures agentl beside its peers, in one run. `benches/run real --help` describes the one with a real model."""

from __future__ import annotations

import argparse
import os
import sys
import tempfile

import real
from builds import builds, macros
from harness import HERE
from overhead import cpu, data, overhead, workers
from scale import commands, scale
from search import apo, arena, timed

SUITES = {it.__name__: it for it in [cpu, overhead, workers, data, scale, commands, builds, macros, apo, timed, arena]}


def main() -> None:
    if sys.argv[1:2] == ["real"]:
        return real.main(sys.argv[2:])
    parser = argparse.ArgumentParser(prog="benches/run", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"some of {', '.join(SUITES)} (default: all)")
    for name in parser.parse_args().suites or SUITES:
        print(f"\n# {name}")
        with tempfile.TemporaryDirectory() as scratch:
            os.chdir(scratch)
            SUITES[name]()
            os.chdir(HERE)


if __name__ == "__main__":
    main()
