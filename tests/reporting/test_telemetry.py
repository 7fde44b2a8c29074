"""The event hook and OpenTelemetry."""

import pytest
from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from krites_core import Curated, Policy, Request, Usage

RESET = Curated("SECRET: how do I reset my password?", "SECRET link.", "reset")
NEAR = "SECRET: I forgot my password"


@pytest.fixture
def spans(monkeypatch):
    # The global providers can be set only once in a process, so they are swapped instead.
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    return exporter


@pytest.fixture
def reader(monkeypatch):
    reader = InMemoryMetricReader()
    provider = MeterProvider([reader], shutdown_on_exit=False)
    monkeypatch.setattr(metrics, "get_meter", provider.get_meter)
    return reader


@pytest.fixture
def journey(make, embedder, judge):
    """A miss, the model's answer, an approval and a promoted hit. Returns the events."""

    def journey(**arguments):
        events = []
        krites = make(curated=[RESET], on_event=events.append, **arguments)
        request = Request(embedder.place(NEAR, near=RESET.question, cosine=0.8), tenant="north")
        judge.hold()
        krites.begin(request)
        krites.finish(request, "SECRET answer.", usage=Usage("house", 70, 7))
        judge.resume()
        krites.drain(30, wait_for_retries=False)
        krites.begin(request)
        return events

    return journey


def points(reader):
    [resource] = reader.get_metrics_data().resource_metrics
    return {
        (metric.name, *(value for _, value in sorted(point.attributes.items()))): point
        for scope in resource.scope_metrics
        for metric in scope.metrics
        if metric.name.startswith("krites.")
        for point in metric.data.data_points
    }


def test_the_hook_hears_each_step(journey):
    events = journey()
    assert [(at.kind, at.tenant, at.origin, at.curated_id) for at in events] == [
        ("miss", "north", None, None),
        ("write", "north", None, None),
        ("verdict", "north", None, "reset"),
        ("hit", "north", "promoted", "reset"),
    ]


def test_the_hook_hears_shadow_hits_and_drops(make, embedder):
    events = []
    policy = Policy(queue_capacity=0)
    krites = make(curated=[RESET], on_event=events.append, shadow=True, policy=policy)
    krites.lookup(RESET.question)
    krites.lookup(embedder.place(NEAR, near=RESET.question, cosine=0.8))
    assert [event.kind for event in events] == ["shadow", "drop", "miss"]


def test_a_hook_that_raises_is_counted_and_fails_no_request(make):
    krites = make(curated=[RESET], on_event=lambda event: 1 / 0)
    assert krites.lookup(RESET.question).answer == RESET.answer
    assert krites.stats().faults == {"hook": 1}


def test_each_step_has_a_span(spans, journey):
    journey()
    finished = spans.get_finished_spans()
    assert sorted(span.name for span in finished) == [
        "krites.judge",
        "krites.lookup",
        "krites.lookup",
        "krites.update",
    ]
    assert dict(finished[-1].attributes) == {
        "krites.kind": "hit",
        "krites.origin": "promoted",
        "krites.similarity": 1.0,
        "krites.curated_id": "reset",
    }


async def test_a_lookup_joins_the_apps_trace_from_async_code_too(spans, make):
    krites = make()
    with trace.get_tracer("app").start_as_current_span("request") as parent:
        await krites.alookup("Hi?")
    assert spans.get_finished_spans()[0].parent.span_id == parent.get_span_context().span_id


def test_metrics_count_events_time_and_tokens(reader, journey):
    journey()
    found = points(reader)
    assert found["krites.events", "hit", "promoted"].value == 1
    assert found["krites.events", "verdict"].value == 1
    assert found["krites.lookup.duration", "miss"].count == 1
    assert found["krites.tokens", "input", "house", "generated"].value == 70


@pytest.mark.parametrize("judge_fails", [False, True])
def test_no_text_leaves_by_default(spans, reader, journey, judge, caplog, judge_fails):
    def fail(case):
        raise RuntimeError(case.question)

    if judge_fails:
        judge.decide = fail
    events = journey()
    assert ("fault" in [event.kind for event in events]) == judge_fails
    sent = [repr(events), reader.get_metrics_data().to_json(), caplog.text]
    sent += [span.to_json() for span in spans.get_finished_spans()]
    assert "SECRET" not in "".join(sent)


def test_record_text_puts_text_in_events_and_spans_but_never_metrics(spans, reader, journey):
    hit = journey(record_text=True)[-1]
    assert (hit.question, hit.answer) == (NEAR, RESET.answer)
    attributes = spans.get_finished_spans()[-1].attributes
    assert (attributes["krites.question"], attributes["krites.answer"]) == (NEAR, RESET.answer)
    assert "SECRET" not in reader.get_metrics_data().to_json()
