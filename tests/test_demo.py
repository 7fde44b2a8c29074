import json
import re

import pytest
from langchain_core.globals import set_llm_cache

from examples import demo
from tests.loopback import Loopback

ORIGINS = ["curated", "learned", "model", "promoted", "model", "generated"]


@pytest.fixture
def run(capsys):
    def run():
        demo.main()
        return re.findall(r"^ +(\w+) +[\d,]+ ms  (.*)", capsys.readouterr().out, re.MULTILINE)

    yield run
    set_llm_cache(None)


def test_without_a_key_the_paraphrase_is_promoted_and_the_look_alike_is_not(run):
    origins, answers = zip(*run(), strict=True)
    assert list(origins) == ORIGINS
    assert answers[3].startswith("Card payments abroad are free.")
    assert answers[4] == answers[5]


def test_with_a_key_claude_answers_and_judges(run, monkeypatch):
    def claude(request):
        if "system" not in request:
            return "Claude's own answer."
        sent = json.loads(request["messages"][0]["content"])
        if "count" in sent:
            return json.dumps({"phrasings": []})
        match = None if re.search("unlock|library|branch", sent["question"]) else 1
        return json.dumps({"reason": "scripted", "match": match, "stands_alone": True})

    with Loopback(default=claude) as api:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", api.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "test")
        origins, answers = zip(*run(), strict=True)
    # Whether the third question's first asker gets the verdict depends on who is quicker.
    assert [*origins[:2], *origins[3:]] == [*ORIGINS[:2], *ORIGINS[3:]]
    assert answers[5] == "Claude's own answer."
    assert sum("system" not in request for request in api.requests) == 2
