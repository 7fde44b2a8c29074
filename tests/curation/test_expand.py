"""`krites expand`, with the real Anthropic SDK against a loopback server."""

import json
from pathlib import Path

import pytest

from krites_core import ClaudeJudge, ConfigError, Curated
from tests.cli.conftest import _no_store_from_the_shell, run  # noqa: F401
from tests.judges.conftest import api, claude  # noqa: F401
from tests.loopback import error

LOCK = Curated("How do I lock my card?", "Switch on Lock.", "lock")
PIN = Curated("How do I change my PIN?", "At any cash machine.", "pin")


def drafted(*phrasings):
    return json.dumps({"phrasings": phrasings})


@pytest.fixture
def model(api, claude):  # noqa: F811
    return api


@pytest.fixture
def krites(run, model):  # noqa: F811
    Path("faq.csv").write_text(
        "id,q,a\n" + "".join(f"{e.id},{e.question},{e.answer}\n" for e in (LOCK, PIN))
    )
    run("import", "faq.csv")
    return run


def test_drafts_are_checked_and_only_accepted_ones_are_added(krites, model):
    good, other, opposite = "lock card", "change the PIN on my card", "How do I unlock my card?"
    model.script(
        drafted(good, other, opposite, "how do i lock my card", "??", 7, "freeze my card"),
        drafted("new PIN please"),
    )
    lock, _ = krites("expand", "--json").json["entries"]
    assert lock["phrasings"] == [good, "freeze my card"]
    assert "contradicts" in lock["dropped"][opposite]
    assert other in lock["dropped"]
    assert "phrasings" not in krites("export").out

    file = Path("phrasings.csv")
    file.write_bytes(file.read_bytes().replace(b'"no"', b"yes", 1))
    assert "may hold edits" in krites("expand").err
    assert f"phrasings: adds '{good}'" in krites("import", file).err
    records = [json.loads(line) for line in krites("export").out.splitlines()]
    assert [each.get("phrasings") for each in records] == [[good], None]


def test_a_failed_call_loses_no_other_drafts(krites, model):
    model.script(drafted("lock card"), error(401))
    result = krites("expand")
    assert (result.code, "stopped early" in result.err) == (1, True)
    assert "lock card" in Path("phrasings.csv").read_text()

    model.script("Sorry?", drafted("new PIN please"))
    result = krites("expand", "--force")
    assert (result.code, "failed: lock" in result.err, "kept: 1" in result.out) == (0, True, True)


def test_a_draft_nearer_another_entry_is_dropped_unless_that_is_for_other_people(
    make, model, embedder
):
    text = embedder.place("Could I lock my card?", near=PIN.question, cosine=0.9)
    for plan, kept in (("pro", []), ("free", [text])):
        entries = [
            Curated(entry.question, entry.answer, audience={"plan": each})
            for entry, each in ((LOCK, "pro"), (PIN, plan))
        ]
        model.script(drafted(text))
        [drafts] = make(":memory:", curated=entries).expand(ClaudeJudge(), limit=1)
        assert drafts.phrasings == kept


def test_full_ended_and_draft_entries_cost_no_call(make, model):
    entries = [
        Curated("Full?", "x", phrasings=["Enough?"]),
        Curated("Ended?", "x", valid_until="2020-01-01"),
        Curated("Draft?", "x", draft=True),
    ]
    assert list(make(curated=entries).expand(ClaudeJudge(), wordings=2)) == []


def test_a_judge_that_writes_no_text_is_refused(make, judge):
    with pytest.raises(ConfigError, match="needs a model that writes text"):
        make().expand(judge)
