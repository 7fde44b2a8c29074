import json
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

from krites_core import Policy
from tests.cli.conftest import run as run
from tests.learning.topics import TOPICS, TopicEmbedder, entries, questions, topic_of

EMBEDDER = "--embedder", "tests.learning.topics:TopicEmbedder"


@pytest.fixture
def log():
    asked = questions(15) * 2
    Path("log.csv").write_text("text,intent\n" + "".join(f"{q},{topic_of(q)}\n" for q in asked))
    return "log.csv"


def test_replay_prints_every_policy_and_draws_them(run, log):
    result = run("replay", log, *EMBEDDER, "--plot", "runs.svg")
    assert "24 requests" in result.out
    assert "judge: oracle" in result.out
    names = [line.split()[0] for line in result.out.splitlines()[2:6]]
    assert names == ["plain", "paper", "default", "learned"]
    assert "Replaying paper" in result.err
    assert "Wrong answers" in Path("runs.svg").read_text()


def test_replay_reads_a_trace_laid_out_as_the_papers(run):
    asked = questions(20) * 2
    classes = [TOPICS.index(topic_of(question)) - 1 for question in asked]
    trace = pyarrow.table({"prompt": asked, "ID_Set": classes, "emb_gte": [[0.5]] * 40})
    pyarrow.parquet.write_table(trace, "train.parquet")
    figures = run("replay", "train.parquet", *EMBEDDER, "--json").json["policies"]
    assert figures["paper"]["curated"] > figures["plain"]["curated"]
    assert figures["paper"]["wrong"] == 0


def test_replay_without_classes_claims_no_error_rate(run):
    lines = [json.dumps({"question": question}) for question in questions(10) * 2]
    Path("log.jsonl").write_text("\n".join(lines))
    result = run("replay", "log.jsonl", *EMBEDDER, "--json", "--plot", "runs.png")
    assert result.json["policies"]["default"]["wrong"] is None
    assert result.json["policies"]["default"]["hits"] > 0
    assert "--judge" in result.err
    judged = run(
        "replay", "log.jsonl", *EMBEDDER, "--json", "--judge", "tests.support:ScriptedJudge"
    )
    assert judged.json["policies"]["paper"]["judge_calls"] > 0


def test_replay_takes_a_stores_entries_and_policy_and_leaves_it_alone(run, log, make):
    policy = Policy(grey_floor=0.89)
    krites = make("store", curated=entries(), embedder=TopicEmbedder(), policy=policy)
    found = run("replay", log, *EMBEDDER, "--store", "store", "--limit", 20, "--json").json
    assert found["curated"] == 4
    assert found["policies"]["paper"]["curated"] == 5 / 20
    assert found["policies"]["default"]["judge_calls"] == 0
    assert (krites.stats().lookups, krites.stats().dynamic_entries) == (0, 0)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["replay", "--policy", "best"], "no policy 'best'"),
        (["replay", "--plot", "missing/runs.png"], "cannot draw"),
        (["replay", "--max-error", "2"], "max_error=2.0"),
        (["calibrate", "--max-error", "0"], "max_error=0.0"),
        (["calibrate", "--class-column", ""], "no classes"),
    ],
)
def test_bad_options_name_their_cause(run, log, arguments, cause):
    result = run(*arguments, log, *EMBEDDER)
    assert result.code == 1
    assert cause in result.err


def test_calibrate_ends_with_a_policy_to_paste(run, log):
    result = run("calibrate", log, *EMBEDDER)
    assert "No threshold under 1" in result.out
    assert eval(result.out.splitlines()[-1]).dynamic_threshold == 1
    assert run("calibrate", log, *EMBEDDER, "--json").json["embedder"] == "topics"


def test_classes_and_entries_without_one_are_told_of(run, log):
    Path("faq.csv").write_text(
        f"id,q,a\n{TOPICS[0]},{questions(1)[0]},Yes.\nx,{questions(99)[-1]},No.\n"
    )
    result = run("replay", log, *EMBEDDER, "--curated", "faq.csv", "--policy", "plain")
    assert "only topics" in result.err
    assert "curated entries that belong to no class: 1." in result.err


@pytest.mark.parametrize("command", ["replay", "calibrate"])
def test_log_in_another_encoding_is_read_once_it_is_named(run, log, command):
    Path("wide.csv").write_text(Path(log).read_text(), "utf-16")
    assert "--encoding" in run(command, "wide.csv", *EMBEDDER).err
    named = run(command, "wide.csv", *EMBEDDER, "--encoding", "utf-16", "--json")
    assert named.json == run(command, log, *EMBEDDER, "--json").json
