"""How well and how fast the optimisers search."""

from __future__ import annotations

import sys

from harness import DRIVER, HERE, PEERS, TUNE, free_port, model, run

TUNED_GEPA = ["val_size=50", "reflection_minibatch_size=10", 'candidate_selection_strategy="current_best"']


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


def apo() -> None:
    """The same beam search in both, on 32 training and 32 validation rows."""
    with model(50) as url:
        ours = run(DRIVER, "run", url, "--apo", "--rows", 32, "--budget", 1000).figure
        peer = run(*PEERS, "lightning_apo", url, 32, free_port()).figure
    print(f"Apo at 2 x 2 x 2: {ours:.1f} s; Agent Lightning {peer:.1f} s, {peer / ours:.0f} times as long")
