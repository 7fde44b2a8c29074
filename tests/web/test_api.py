import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from krites_core import Curated, Krites
from krites_core.runtime import Runtime
from krites_core.web.access import Hosts, Tokens
from krites_core.web.app import create_app
from tests.redis_server import wait_until
from tests.web.running import running
from tests.web.sample import ADMIN, API, LOCK, RESET, bearer, on_every_store


def hit(client, question, **more):
    return client.post("/v1/lookup", json={"question": question, **more}).json()["hit"]


@on_every_store
def test_lookup_update_and_feedback(app):
    found = hit(app, RESET.question)
    assert found.pop("id")
    assert found == {
        "answer": RESET.answer,
        "origin": "curated",
        "similarity": 1,
        "curated_id": "reset",
    }
    keys = {"scope": "model-a", "tenant": "north"}
    assert hit(app, "Mortgages?", **keys) is None
    app.post("/v1/update", json={"question": "Mortgages?", "answer": "No.", **keys})
    assert hit(app, "Mortgages?", scope="model-a", tenant="south") is None
    assert hit(app, "Mortgages?", tenant="north") is None
    found = hit(app, "Mortgages?", **keys)
    assert (found["answer"], found["origin"]) == ("No.", "generated")
    app.post("/v1/feedback", json={"hit_id": found["id"], "helpful": False}).raise_for_status()
    assert hit(app, "Mortgages?", **keys) is None


def test_an_update_is_never_taken_for_the_last_lookup_on_its_connection(krites):
    server = create_app(lambda: krites, Tokens(ADMIN, API), Hosts(), {})
    given = {"base_url": "http://localhost", "headers": bearer(API)}

    async def one_task():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(server), **given) as client:
            for _ in range(2):
                krites.clear()
                await client.post("/v1/lookup", json={"question": "Mortgages?"})
            for question in ("Mortgages?", "Loans?"):
                await client.post("/v1/update", json={"question": question, "answer": "No."})

    with running(server):
        asyncio.run(one_task())
        assert [each.question for each in krites.traffic()] == ["Loans?"]


def test_the_models_usage_gives_the_overview_its_savings(app, admin):
    usage = {"model": "claude-haiku-4-5", "input_tokens": 100_000, "output_tokens": 20_000}
    body = {"question": "Mortgages?", "answer": "No.", "usage": usage}
    app.post("/v1/update", json=body).raise_for_status()
    assert hit(app, RESET.question)
    assert hit(app, "Mortgages?")
    assert "$0.40" in admin.get("/").text


def test_the_audience_picks_the_answer(app, krites):
    krites.curate([Curated(RESET.question, "Per Link.", audience={"locale": "de"})])
    assert hit(app, RESET.question, audience={"locale": "de"})["answer"] == "Per Link."
    assert (
        hit(app, RESET.question, audience={"locale": None}, tenant=None)["answer"] == RESET.answer
    )


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("lookup", "{", "JSON object"),
        ("lookup", "[]", "JSON object"),
        ("lookup", "{}", "question"),
        ("lookup", '{"question": 5}', "question"),
        ("lookup", '{"question": " "}', "question: is empty"),
        ("lookup", '{"question": "\\ud800"}', "question"),
        pytest.param("lookup", f'{{"question": "{"a" * 100_001}"}}', "100,000", id="long"),
        ("lookup", '{"question": "Hi?", "tenent": "north"}', "tenent"),
        ("lookup", '{"question": "Hi?", "audience": {"": "de"}}', "audience"),
        ("update", '{"question": "Hi?"}', "answer"),
        ("update", '{"question": "Hi?", "answer": "No.", "ttl_seconds": -1}', "ttl_seconds"),
        ("update", '{"question": "Hi?", "answer": "No.", "usage": {}}', "usage.model"),
        ("feedback", '{"hit_id": "x", "helpful": "no"}', "helpful"),
        ("feedback", '{"hit_id": "x", "helpful": false}', "id"),
    ],
)
def test_bad_input_is_named(app, path, body, cause):
    reply = app.post(f"/v1/{path}", content=body, headers={"Content-Type": "application/json"})
    assert reply.status_code == 422
    assert cause in reply.json()["error"]


@on_every_store
def test_an_entrys_life(admin):
    entry = {"id": "a/b", "question": "Bonus?", "answer": "Ten.", "valid_until": "2999-01-31"}
    added = admin.post("/v1/curated", json=entry)
    assert (added.status_code, added.json()["number"]) == (201, 1)
    assert entry.items() <= admin.get("/v1/curated/a/b").json()["entry"].items()
    assert admin.post("/v1/curated", json=entry | {"answer": "Nine."}).status_code == 409
    admin.put("/v1/curated/a/b?base=1", json=entry | {"answer": "Twenty."}).raise_for_status()
    assert admin.put("/v1/curated/a/b?base=1", json=entry).status_code == 409
    assert hit(admin, "Bonus?")["answer"] == "Twenty."
    assert admin.delete("/v1/curated/a/b").json()["retired"]
    assert hit(admin, "Bonus?") is None
    admin.post("/v1/restore/a/b?number=1&base=3").raise_for_status()
    assert hit(admin, "Bonus?")["answer"] == "Ten."
    assert [at["number"] for at in admin.get("/v1/versions/a/b").json()["items"]] == [4, 3, 2, 1]
    assert admin.get("/v1/curated/none").status_code == 404


def test_lists_are_paged(admin):
    entries = [{"question": f"Shop {n}?", "answer": "Open."} for n in range(7)]
    assert len(admin.post("/v1/sync", json={"entries": entries}).json()["added"]) == 7
    pages = [admin.get(f"/v1/curated?q=shop&limit=3&offset={at}").json() for at in (0, 3, 6)]
    assert [(len(page["items"]), page["total"]) for page in pages] == [(3, 7), (3, 7), (1, 7)]
    assert len({item["entry"]["id"] for page in pages for item in page["items"]}) == 7
    assert admin.get("/v1/curated?limit=501").status_code == 422


@on_every_store
def test_review(admin, embedder):
    question = embedder.place("Freeze it?", near=LOCK.question, cosine=0.7)
    assert hit(admin, question, tenant="north") is None
    wait_until(lambda: admin.get("/v1/waiting").json()["items"], "the case")
    [case] = admin.get("/v1/waiting").json()["items"]
    assert case["candidates"][0]["entry"]["id"] == LOCK.id
    decided = admin.post("/v1/decide", json={"case": case["id"], "match": LOCK.id}).json()
    assert hit(admin, question, tenant="north")["answer"] == LOCK.answer
    assert admin.get("/v1/verdicts").json()["items"][0]["verdict"]["judge"] == "person"
    wait_until(lambda: admin.get("/v1/served").json()["items"], "the history")
    [served] = admin.get("/v1/served").json()["items"]
    assert (served["question"], served["origin"]) == (question, "promoted")
    explained = admin.post("/v1/explain", json={"question": question, "tenant": "north"}).json()
    assert explained["nearest"][0]["curated_id"] == explained["hit"]["curated_id"] == LOCK.id
    admin.post("/v1/undo", json=decided).raise_for_status()
    assert hit(admin, question, tenant="north") is None
    assert admin.get("/v1/stats").json()["lookups"] == 3
    admin.post("/v1/forget", json={"tenant": "north"})
    assert admin.get("/v1/served").json()["total"] == 0


def test_without_its_store_a_lookup_misses_and_the_rest_says_so(admin, krites):
    krites.close()
    assert hit(admin, RESET.question) is None
    for path in ("/healthz", "/v1/curated", "/v1/stats", "/", "/answers"):
        assert admin.get(path).status_code == 503, path


def test_a_health_check_that_waits_for_the_store_holds_up_no_lookup(anyone, app, monkeypatch):
    asked, go = threading.Event(), threading.Event()
    monkeypatch.setattr(Krites, "ready", property(lambda _: asked.set() or go.wait(30)))
    with ThreadPoolExecutor() as pool:
        health = pool.submit(anyone.get, "/healthz")
        asked.wait(30)
        assert hit(app, RESET.question)
        go.set()
    assert health.result().status_code == 200


def test_the_description_names_the_token_and_the_shapes(app):
    described = app.get("/openapi.json").json()
    assert described["security"] == [{"token": []}]
    assert described["paths"]["/healthz"]["get"]["security"] == []
    assert "curated_id" in described["components"]["schemas"]["Hit"]["properties"]
    assert all(path.startswith(("/v1/", "/healthz")) for path in described["paths"])


@pytest.mark.parametrize(
    ("kind", "status"),
    [("application/json; charset=utf-8", 200), ("application/x+json", 200), ("text/plain", 422)],
)
def test_a_lookup_must_say_that_it_is_json(app, kind, status):
    body = f'{{"question": "{RESET.question}"}}'
    reply = app.post("/v1/lookup", content=body, headers={"Content-Type": kind})
    assert (reply.status_code, reply.headers["content-type"]) == (status, "application/json")
    assert (RESET.answer in reply.text) == (status == 200)
    assert reply.headers["cache-control"] == "no-store"


def test_among_many_verdicts_one_applies_at_once_and_waits_for_no_learning(
    admin, krites, embedder, monkeypatch
):
    monkeypatch.setattr("krites_core.facade.reviewing._QUICKLY_LEARNED", 0)
    learners = []
    monkeypatch.setattr(
        Runtime, "learn", lambda _: learners.append(threading.current_thread().name)
    )
    texts = ("Freeze it?", "Block it?")
    questions = [embedder.place(text, near=LOCK.question, cosine=0.7) for text in texts]
    assert not any(hit(admin, question) for question in questions)
    for case in admin.get("/v1/waiting").json()["items"]:
        decided = admin.post("/v1/decide", json={"case": case["id"], "match": LOCK.id}).json()
        assert hit(admin, case["question"])["answer"] == LOCK.answer
    admin.post("/v1/undo", json=decided).raise_for_status()
    assert hit(admin, case["question"]) is None
    assert set(learners) <= {"krites-upkeep"}
