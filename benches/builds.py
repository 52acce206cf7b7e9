"""The time that users wait for the compiler."""

from __future__ import annotations

import re
from pathlib import Path

from harness import BUILT, HERE, run


def new_crate(features: str) -> None:
    Path("src").mkdir(exist_ok=True)
    Path("Cargo.lock").write_text((HERE.parent / "Cargo.lock").read_text())
    Path("Cargo.toml").write_text(f"""
        package = {{ name = "user", edition = "2024" }}
        [dependencies]
        agentl = {{ path = "{HERE.parent / "agentl"}", {features} }}
        serde = {{ version = "1", features = ["derive"] }}
        tokio = {{ version = "1", features = ["macros", "rt-multi-thread"] }}""")


def builds() -> None:
    """Debug builds of the README's program: from nothing, and after an edit."""
    program = re.findall(r"(?s)```rust\n(.*?)```", (HERE.parent / "README.md").read_text())[0]
    production = program[: program.index("#[tokio::main]")].replace("Trainer, ", "") + "fn main() {}"
    for name, source, defaults in [("training", program, "true"), ("production", production, "false")]:
        new_crate(f"default-features = {defaults}")
        seconds = []
        for text in [source, source.replace("Extract", "Name")]:
            Path("src/main.rs").write_text(text)
            seconds.append(run("cargo", "build", CARGO_TARGET_DIR=name).seconds)
        print(f"a {name} build: {seconds[0]:.0f} s from nothing, {seconds[1]:.1f} s after an edit")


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
    new_crate("default-features = false")
    seconds = []
    for groups in [0, 0, 20]:
        Path("src/lib.rs").write_text(
            "pub use agentl::*;" + "".join(items.replace("_N", f"_{n}") for n in range(groups))
        )
        seconds.append(
            run("cargo", "check", CARGO_INCREMENTAL="0", CARGO_TARGET_DIR=str(BUILT.parent / "macros")).seconds
        )
    print(f"100 annotated items add {seconds[2] - seconds[1]:.2f} s to an empty crate's cargo check")
