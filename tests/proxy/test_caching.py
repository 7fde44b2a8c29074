"""What the proxy serves and stores, as the providers' own SDKs see it."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from krites_core import Curated, Policy
from krites_core.errors import UnavailableError
from tests.loopback import BROKEN, Hang, Raw, reply, thinking, tool_use
from tests.proxy.clients import RIVER, AnthropicClient, OpenAIClient
from tests.support import approve_nearest
from tests.web.sample import LOCK

FIRST, SECOND = "Answer number 1.", "Answer number 2."
FRENCH = "Translate the message into French."


def test_reply_stored_one_way_serves_both_with_a_fresh_id_and_no_usage(client, krites, stream):
    miss = client.ask(RIVER, stream=stream)
    hits = [client.ask(RIVER, stream=way) for way in (False, True)]
    assert (miss.text, miss.origin, client.tokens(miss)) == (FIRST, None, (50, 20))
    assert [(h.text, h.origin, client.tokens(h)) for h in hits] == [
        (FIRST, "generated", (0, 0))
    ] * 2
    assert len({said.reply.id for said in (miss, *hits)}) == 3
    [saved] = krites.stats().tokens["saved"].values()
    assert (saved.input_tokens, saved.output_tokens, krites.stats().faults) == (100, 40, {})


def test_curated_answer_is_for_plain_questions_only(client, api, stream):
    hit = client.ask("hi", "Hello! How can I help?", LOCK.question, stream=stream)
    assert (hit.text, hit.origin, api.requests) == (LOCK.answer, "curated", [])
    others = [
        client.ask(LOCK.question, stream=stream, system=FRENCH),
        client.ask("I am on the old plan", "Noted.", LOCK.question, stream=stream),
        client.ask(LOCK.question, "It is", stream=stream),
        client.ask([client.image, {"type": "text", "text": LOCK.question}], stream=stream),
        client.ask(LOCK.question, stream=stream, tools=client.tools),
        client.ask(LOCK.question, stream=stream, extra_body={"guided_choice": ["a", "b"]}),
        client.ask(LOCK.question, stream=stream, extra_body={"logprobs": True}),
        client.ask(LOCK.question, stream=stream, extra_body={"chat_template": FRENCH}),
    ]
    assert [said.origin for said in others] == [None] * len(others)


def test_curated_for_all_covers_prompts_and_tools_but_no_forced_call(serve, krites, connect):
    client = connect(serve(krites, curated_for="all"))
    assert client.ask(LOCK.question, system=FRENCH, tools=client.tools).text == LOCK.answer
    assert client.ask(LOCK.question, tools=client.tools, tool_choice=client.forced).text == FIRST


def test_same_entry_is_not_served_twice_running(serve, make, connect):
    client = connect(serve(make(curated=[LOCK], judge=None, policy=Policy(turns="any"))))
    assert client.ask(RIVER, "The Nile.", LOCK.question).text == LOCK.answer
    assert client.ask(LOCK.question, LOCK.answer, LOCK.question).text == FIRST


def test_all_that_may_shape_a_reply_keeps_replies_apart(client, api):
    changes = [
        {},
        {"model": "other"},
        {"system": FRENCH},
        {"tools": client.tools},
        {"extra_body": {"never_heard_of": 1}},
        {"extra_body": {"never_heard_of": 2}},
        {"extra_headers": {"anthropic-beta": "new"}},
        {"extra_headers": {"x-gateway-route": "b"}},
    ]
    changes += [{"extra_query": {"beta": "true"}}] * isinstance(client, AnthropicClient)
    for change in changes * 2:
        client.ask(RIVER, **change)
    for earlier in ("Kayaks?", "Tents?", "Kayaks?"):
        client.ask(earlier, "We have them.", "How much is it?")
    client.ask(RIVER, extra_headers={"x-request-id": "7", "traceparent": "00-1-2-01"})
    assert len(api.requests) == len(changes) + 2


def test_tenants_stay_apart_and_can_be_forgotten(client, krites):
    def ask(header=None, user=None):
        headers = {"X-Krites-Tenant": header} if header else {}
        return client.ask(RIVER, extra_headers=headers, **client.user(user) if user else {}).text

    assert [ask(user="north"), ask(user="south")] == [FIRST, SECOND]
    assert [ask("north"), ask("south", user="north")] == [FIRST, SECOND]
    krites.forget("north")
    assert [ask("north"), ask(user="south")] == ["Answer number 3.", SECOND]
    # In an app with tenants, a call without one may be anybody's, and `forget` could not find it.
    assert [ask(), ask()] == ["Answer number 4.", "Answer number 5."]


def test_every_way_to_name_a_tenant_names_the_same_one(http, api):
    def ask(tenant=b"", **fields):
        body = {"model": "m", "messages": [{"role": "user", "content": RIVER}], **fields}
        http.post("/v1/chat/completions", json=body, headers={b"x-krites-tenant": tenant})

    ask(safety_identifier="Zoë")
    ask("Zoë".encode())
    ask("Zoë".encode("latin-1"))
    ask(metadata={"user_id": "Zoë"})
    assert len(api.requests) == 1
    ask(user={"id": "Zoë"})
    ask(user={"id": "Zoë"})
    assert len(api.requests) == 3
    for customer in ("Zoë", "Tom", "Zoë"):
        ask(user="the app", safety_identifier=customer)
    assert len(api.requests) == 5


@pytest.mark.parametrize("header", ["locale=de", "plan=pro, locale=de", '{"locale": "de"}'])
def test_audience_picks_the_answer(address, krites, header):
    krites.curate([Curated(LOCK.question, "Karte sperren.", "de", audience={"locale": "de"})])
    said = OpenAIClient(address).ask(LOCK.question, extra_headers={"X-Krites-Audience": header})
    assert said.text == "Karte sperren."


def test_cache_off_neither_reads_nor_writes(client, krites):
    assert client.ask(LOCK.question, extra_headers={"X-Krites-Cache": "off"}).text == FIRST
    assert (krites.stats().lookups, krites.stats().dynamic_entries) == (0, 0)


def test_thumbs_down_on_the_hit_id_drops_the_answer(client, http):
    hit_id = [client.ask(RIVER) for _ in range(2)][1].headers["x-krites-hit-id"]
    http.post("/v1/feedback", json={"hit_id": hit_id, "helpful": False}).raise_for_status()
    assert client.ask(RIVER).text == SECOND


def test_tool_call_is_replayed_with_a_fresh_id_and_its_result_counts(client, api, stream):
    api.script(reply(tool_use("stock", {"sku": "K7"})), "Four left.", "Sold out.")
    ids, answers = set(), []
    for result, way in (("4", stream), ("4", False), ("0", True)):
        called = client.ask("Is K7 in stock?", tools=client.tools, stream=way)
        more, call_id = client.tool_turns(called, result)
        assert "K7" in json.dumps(more)
        ids.add(call_id)
        answers.append(client.ask("Is K7 in stock?", tools=client.tools, more=more).text)
    assert (answers, len(ids), len(api.requests)) == (["Four left."] * 2 + ["Sold out."], 3, 3)


def test_anthropic_hit_has_every_part_in_order(address, api, stream):
    def parts(said):
        blocks = (
            block.model_dump(exclude={"id"}, exclude_none=True) for block in said.reply.content
        )
        return list(blocks), said.reply.stop_reason

    calls = [tool_use("stock", {"sku": sku}) for sku in ("K7", "K8")]
    api.script(reply(thinking("Let me look."), "Checking both.", *calls))
    client = AnthropicClient(address)
    miss, *hits = (client.ask("K7 and K8?", stream=way) for way in (stream, False, True))
    assert [parts(hit) for hit in hits] == [parts(miss)] * 2
    assert (miss.reply.content[0].signature, len(api.requests)) == ("signed", 1)


def test_openai_hit_has_every_choice_and_unknown_part(address, api):
    def piece(index, reason=None, **delta):
        choice = {"index": index, "delta": delta, "finish_reason": reason}
        chunk = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m"}
        return f"data: {json.dumps(chunk | {'choices': [choice]})}\r\n\r\n"

    def call(index, arguments, **head):
        function = {"arguments": arguments} | ({"name": "stock"} if head else {})
        return {"tool_calls": [{"index": index, "function": function, **head}]}

    pieces = [
        ": keep-alive\r\n\r\n",
        piece(0, role="assistant", reasoning_content="Let me "),
        piece(1, role="assistant", content="Die "),
        piece(0, role="assistant", reasoning_content="look."),
        piece(0, **call(0, '{"sku":', id="call_1", type="function")),
        piece(0, **call(0, '"K7"}')),
        piece(0, **call(1, "{}", id="call_2", type="function")),
        piece(1, "stop", content="Größe."),
        piece(0, "tool_calls"),
        "data: [DONE]\r\n\r\n",
    ]
    api.script(Raw("".join(pieces), content_type="text/event-stream"))
    client = OpenAIClient(address)
    for way in (True, False, True):
        first, second = client.ask(RIVER, stream=way, n=2).reply.choices
        assert (first.message.reasoning_content, second.message.content) == (
            "Let me look.",
            "Die Größe.",
        )
        assert [c.function.arguments for c in first.message.tool_calls] == ['{"sku":"K7"}', "{}"]
        assert (first.finish_reason, second.finish_reason) == ("tool_calls", "stop")
    assert len(api.requests) == 1


def test_only_a_whole_answer_is_stored(client, api, krites, stream):
    bad = [reply("The Ni", stop_reason=why) for why in ("max_tokens", "refusal", BROKEN)]
    api.script(*bad, reply(""))
    texts = [client.ask(RIVER, stream=stream).text for _ in range(6)]
    assert (texts, krites.stats().faults) == (["The Ni"] * 3 + ["", FIRST, FIRST], {})


def test_reply_that_used_the_providers_tools_or_a_container_is_not_stored(address, api, stream):
    search = {"type": "server_tool_use", "id": "srv_1", "name": "web_search", "text": ""}
    api.script(reply(search, "Gold is up."), reply("Ready.") | {"container": {"id": "c_1"}})
    body = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": RIVER}]}
    for _ in range(4):
        raw = AnthropicClient(address).sdk.messages.with_raw_response.create(**body, stream=stream)
        raw.http_response.read()
    assert len(api.requests) == 3


def test_identical_calls_make_one(client, api, stream):
    api.script(hang := Hang("The Nile."))
    with ThreadPoolExecutor(8) as pool:
        asking = [pool.submit(client.ask, RIVER, stream=stream) for _ in range(8)]
        hang.reached.wait(60)
        hang.release()
    assert ({each.result().text for each in asking}, len(api.requests)) == ({"The Nile."}, 1)


def test_verdict_before_the_model_speaks_is_served(
    serve, make, api, judge, embedder, connect, stream
):
    api.script(hang := Hang())
    judge.decide = lambda case: hang.reached.wait(60) and approve_nearest(case)
    question = embedder.place("Can my card be frozen?", near=LOCK.question, cosine=0.8)
    said = connect(serve(make(curated=[LOCK]))).ask(question, stream=stream)
    assert (said.text, said.origin) == (LOCK.answer, "promoted")


def test_no_request_waits_for_the_judge(serve, make, judge, embedder, connect, stream):
    judge.hold()
    question = embedder.place("Can my card be frozen?", near=LOCK.question, cosine=0.8)
    assert connect(serve(make(curated=[LOCK]))).ask(question, stream=stream).text == FIRST


def test_shadow_mode_only_records(serve, make):
    krites = make(curated=[LOCK], judge=None, shadow=True)
    assert OpenAIClient(serve(krites)).ask(LOCK.question).text == FIRST
    assert [sighting.answer for sighting in krites.sightings()] == [LOCK.answer]


def test_requests_reach_the_upstream_while_the_store_or_the_embedder_is_down(
    serve, address, embedder, stream
):
    def down(*_):
        raise UnavailableError("down")

    embedder.embed = down
    assert OpenAIClient(address).ask(RIVER, stream=stream).text == FIRST
    assert AnthropicClient(serve(down)).ask(RIVER, stream=stream).text == SECOND
