"""Checks agentl against the real clients and tools that it must work with. Build the examples and binaries first."""

import json
import os
import socket
import subprocess
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qs, urlparse

import pytest

# Set before the libraries are imported: each would otherwise reach for the internet.
os.environ.update(LITELLM_LOCAL_MODEL_COST_MAP="True", LANGSMITH_TRACING="false", HF_DATASETS_OFFLINE="1")

ROOT = Path(__file__).parents[2]
BUILT = ROOT / "target" / "debug"
SEED = "Repeat the word."


@pytest.fixture
def serve():
    """Starts loopback servers. A handler takes a request, and returns a JSON body or (status, body, headers)."""
    servers = []

    def start(answer):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                url = urlparse(self.path)
                query = {name: values[0] for name, values in parse_qs(url.query).items()}
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                reply = answer(SimpleNamespace(path=url.path, query=query, headers=self.headers, body=body))
                status, payload, headers = reply if isinstance(reply, tuple) else (200, reply, {})
                self.send_response(status)
                for name, value in {"Content-Type": "application/json", **headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(json.dumps(payload).encode())

            do_POST = do_GET

            def log_message(self, *args):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

        servers.append(Server(("127.0.0.1", 0), Handler))
        threading.Thread(target=servers[-1].serve_forever, args=(0.01,), daemon=True).start()
        return f"http://127.0.0.1:{servers[-1].server_port}"

    yield start
    for server in servers:
        server.shutdown()


@pytest.fixture
def model(serve):
    """Shouts only when told to. As the critic, it says so."""
    state = SimpleNamespace(rewrite="Repeat the word in CAPITALS.", wrong="no", critiques=[], gate=lambda: None)

    def answer(request):
        state.gate()
        body = json.loads(request.body)
        first, last = body["messages"][0]["content"], body["messages"][-1]["content"]
        if body["model"] == "critic":
            state.critiques.append(last)
            text = f"It said {state.wrong}\n<prompt>{state.rewrite}</prompt>"
        else:
            text = last.upper() + "!" if "CAPITALS" in first else state.wrong
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        usage = {"prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 10}
        return {"id": "1", "object": "chat.completion", "created": 0, "model": "m", "choices": [choice], "usage": usage}

    state.url = serve(answer) + "/v1"
    return state


@pytest.fixture
def programs(tmp_path, model):
    """Runs or starts a built program in the test's folder."""
    with ExitStack() as running:

        def start(program, *arguments, **variables):
            env = {"PATH": os.environ["PATH"], "MODEL": "task", "OPENAI_BASE_URL": model.url, **variables}
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            process = subprocess.Popen([BUILT / program, *map(str, arguments)], cwd=tmp_path, env=env, **pipes)
            running.enter_context(process)
            running.callback(process.kill)
            return process

        def finish(process, code=0):
            stdout, stderr = process.communicate(timeout=120)
            assert process.returncode == code, stderr
            return stdout if code == 0 else stderr

        def run(*arguments, code=0, **variables):
            return finish(start(*arguments, **variables), code)

        yield SimpleNamespace(start=start, finish=finish, run=run)


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
