"""Spans, decoded by OpenTelemetry's own protocol classes."""

import json
from types import SimpleNamespace

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


@pytest.fixture
def collector(serve):
    state = SimpleNamespace(spans=[], requests=[])

    def receive(request):
        state.requests.append(request)
        for resource in ExportTraceServiceRequest.FromString(request.body).resource_spans:
            state.spans += [span for scope in resource.scope_spans for span in scope.spans]
        return {}

    state.url = serve(receive)
    return state


def attributes(span):
    return {item.key: getattr(item.value, item.value.WhichOneof("value")) for item in span.attributes}


def test_a_runs_spans_have_the_right_parents_and_no_content(programs, collector):
    outcome = json.loads(programs.run("test-trainer", "train", "--json", OTEL_EXPORTER_OTLP_ENDPOINT=collector.url))
    by_id = {span.span_id: span for span in collector.spans}
    calls = [span for span in collector.spans if span.name == "chat task"]
    assert len(calls) == outcome["rollouts"] and collector.requests[0].path == "/v1/traces"
    for call in calls:
        agent = by_id[call.parent_span_id]
        rollout = by_id[agent.parent_span_id]
        assert (agent.name, rollout.name, rollout.parent_span_id) == ("invoke_agent shout", "rollout shout", b"")
        assert call.trace_id == rollout.trace_id and attributes(rollout)["agentl.reward"] in (0, 1)
        assert attributes(call)["gen_ai.usage.input_tokens"] == 9
    assert not any(b"word1" in request.body for request in collector.requests)


def test_langsmith_gets_spans_with_content_only_when_asked(programs, collector):
    env = {"LANGSMITH_ENDPOINT": collector.url, "LANGSMITH_API_KEY": "key"}
    programs.run("test-trainer", "dev", **env)
    assert collector.requests == []
    programs.run("test-trainer", "dev", LANGSMITH_TRACING="true", **env)
    assert (collector.requests[0].path, collector.requests[0].headers["x-api-key"]) == ("/otel/v1/traces", "key")
    messages = json.loads(attributes(collector.spans[0])["gen_ai.input.messages"])
    assert messages[1] == {"role": "user", "parts": [{"type": "text", "content": "word0"}]}


def test_training_goes_on_when_the_collector_is_down(programs, port):
    outcome = programs.run("test-trainer", "train", "--json", OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{port}")
    assert json.loads(outcome)["verdict"] == "improved"
