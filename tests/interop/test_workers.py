"""Agent Lightning's own client, LangChain and curl as workers."""

import json
import multiprocessing
import re
import subprocess

import pytest
from agentlightning.client import AgentLightningClient
from agentlightning.types import RolloutLegacy, Triplet
from conftest import ROOT, SEED
from langchain_openai import ChatOpenAI

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.fixture
def work():
    """Runs Lightning's client in processes of its own, since it never returns by itself."""
    processes = []

    def loop(url, act):
        client = AgentLightningClient(url, poll_interval=0.5)
        while task := client.poll_next_task():
            resources = client.get_resources_by_id(task.resources_id).resources
            client.post_rollout(RolloutLegacy(rollout_id=task.rollout_id, **act(task, resources)))

    def start(url, act, workers):
        for _ in range(workers):
            processes.append(multiprocessing.get_context("fork").Process(target=loop, args=(url, act)))
            processes[-1].start()

    yield start
    for process in processes:
        process.kill()
        process.join()


def test_lightnings_client_completes_server_search(programs, port, work):
    search = programs.start("examples/server_search", "--port", port, "--external-workers", AGENTL_TOKEN="sesame")

    def act(task, resources):
        reward = 1.0 if "tutor" in resources["system_prompt"].format() else 0.25
        return {"final_reward": reward, "triplets": [Triplet(prompt=task.input["prompt"], response="a")]}

    work(f"http://agentl:sesame@127.0.0.1:{port}", act, workers=2)
    assert "Best: 1.000  You are a kind tutor" in programs.finish(search)


def start_training(programs, tmp_path, port):
    (tmp_path / "seed.toml").write_text(f"format = 1\n[prompts.system]\ntext = '{SEED} Not as {{\"json\": 1}}.'")
    (tmp_path / "rows.csv").write_text("input,answer\n" + "".join(f"word{n},WORD{n}!\n" for n in range(40)))
    arguments = f"train --prompts seed.toml --data rows.csv --critic critic --budget 100 --serve 127.0.0.1:{port}"
    return programs.start("test-agentl", *arguments.split(), "--json")


def test_a_langchain_agent_is_trained(programs, tmp_path, port, model, work):
    training = start_training(programs, tmp_path, port)

    def act(task, resources):
        chat = ChatOpenAI(model="task", base_url=task.metadata["openai_base_url"], api_key="unused")
        messages = [("system", resources["system"].format()), ("user", task.input["input"])]
        reply = "".join(chunk.content for chunk in chat.stream(messages))
        return {"final_reward": float(reply == task.input["answer"])}

    work(f"http://127.0.0.1:{port}", act, workers=4)
    outcome = json.loads(programs.finish(training))
    assert (outcome["verdict"], outcome["trained"]) == ("improved", 1.0)
    assert outcome["usage"]["calls"] == outcome["rollouts"] + outcome["critic_calls"]
    assert "user: word" in model.critiques[0] and "model: no" in model.critiques[0]


def test_the_documented_curl_worker_trains(programs, tmp_path, port):
    training = start_training(programs, tmp_path, port)
    script = re.search(r"```sh\n(#!/bin/sh\n.*?)```", (ROOT / "docs" / "other-languages.md").read_text(), re.DOTALL)[1]
    with subprocess.Popen(["sh", "-c", script, "worker", f"http://127.0.0.1:{port}"]) as worker:
        try:
            assert json.loads(programs.finish(training))["verdict"] == "improved"
        finally:
            worker.kill()
