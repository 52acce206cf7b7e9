"""Our client and the official one, against one loopback server."""

import json
import uuid
from types import SimpleNamespace

import pytest
from langsmith import Client, schemas

KEY = "lsv2-0123456789"
DATASET = str(uuid.uuid4())
EXAMPLES = [
    {
        "id": str(uuid.uuid4()),
        "dataset_id": DATASET,
        "created_at": "2027-01-01T00:00:00",
        "inputs": {"word": f"word{n}"},
        "outputs": {"expected": f"WORD{n}!"} if n else None,
    }
    for n in range(200)
]


@pytest.fixture
def langsmith(serve):
    state = SimpleNamespace(posted=[], reads=[], limited=True)

    def answer(request):
        if request.headers["x-api-key"] != KEY:
            return 403, {"detail": f"Forbidden: {request.headers['x-api-key']}"}, {}
        if request.body:
            state.posted.append((request.path, json.loads(request.body)))
            return {}
        if request.path == "/datasets":
            found = request.query["name"] == "words & more"
            return [{"id": DATASET, "name": "words", "created_at": "2027-01-01T00:00:00"}] if found else []
        if request.path == "/examples":
            offset, limit = int(request.query["offset"]), int(request.query["limit"])
            if offset == 100 and state.limited:
                state.limited = False
                return 429, {"detail": "Slow down"}, {"Retry-After": "1"}
            state.reads.append((request.query["dataset"], offset, limit))
            return EXAMPLES[offset : offset + limit]
        return [] if request.path == "/sessions" else {}

    state.env = {"LANGSMITH_ENDPOINT": serve(answer), "LANGSMITH_API_KEY": KEY}
    return state


def test_both_clients_read_the_same_rows_in_the_same_pages(programs, langsmith):
    official = Client(api_url=langsmith.env["LANGSMITH_ENDPOINT"], api_key=KEY, auto_batch_tracing=False)
    theirs = [row.inputs | (row.outputs or {}) for row in official.list_examples(dataset_name="words & more")]
    their_reads, langsmith.reads, langsmith.limited = langsmith.reads, [], True
    ours = programs.run("test-agentl", "data", "langsmith:words & more", **langsmith.env)
    assert [json.loads(line) for line in ours.splitlines()] == theirs
    assert (len(theirs), langsmith.reads) == (200, their_reads)


def test_errors_name_the_cause_but_not_the_key(programs, langsmith):
    assert "no data set `other`" in programs.run("test-agentl", "data", "langsmith:other", code=1, **langsmith.env)
    error = programs.run(
        "test-agentl", "data", "langsmith:x", code=1, **langsmith.env | {"LANGSMITH_API_KEY": "lsv2-x"}
    )
    assert "HTTP 403" in error and "lsv2-x" not in error


def test_evaluations_are_logged_in_the_official_schemas(programs, langsmith, tmp_path):
    (tmp_path / "rows.jsonl").write_text('{"word": "word7", "expected": "WORD7!"}')
    (tmp_path / "prompts.toml").write_text("format = 1\n[prompts.shout_prompt]\ntext = 'CAPITALS'")
    programs.run("test-trainer", "eval", "--data", "rows.jsonl", "--langsmith", "words & more", **langsmith.env)

    def posted(path):
        return [body for where, body in langsmith.posted if where == path]

    assert [session["name"].split("-")[0] for session in posted("/sessions")] == ["seed", "trained"]
    runs = [schemas.RunBase(**run) for run in posted("/runs")]
    assert [str(run.reference_example_id) for run in runs] == [EXAMPLES[7]["id"]] * 2
    feedback = [schemas.FeedbackCreate(trace_id=None, **body) for body in posted("/feedback")]
    scores = [(item.run_id, item.score) for item in feedback if item.key == "correct"]
    assert scores == [(runs[0].id, 0), (runs[1].id, 1)]
