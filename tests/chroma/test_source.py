"""`curated_from_chroma`."""

import chromadb
import pytest
from langchain_chroma import Chroma
from langchain_core.embeddings import DeterministicFakeEmbedding

from krites_core import ConfigError, Curated, curated_from_chroma


@pytest.fixture
def client(tmp_path):
    with chromadb.PersistentClient(tmp_path / "faq") as client:
        yield client


@pytest.fixture
def collection(client):
    return client.create_collection("faq", embedding_function=None)


def add(collection, documents, metadatas):
    ids = [f"id-{at}" for at in range(len(documents))]
    collection.add(ids, [[1.0, at] for at in range(len(ids))], metadatas, documents)


def test_every_page_is_read_and_can_be_served(collection, make):
    numbers = range(1_050)
    add(collection, [f"Q{n}?" for n in numbers], [{"answer": f"A{n}", "n": n} for n in numbers])
    assert len({entry.id for entry in curated_from_chroma(collection)}) == 1_050
    last = curated_from_chroma(collection, where={"n": 1_049})
    assert last == [Curated("Q1049?", "A1049", "id-1049")]
    assert make(curated=last).lookup("Q1049?").answer == "A1049"


def test_a_langchain_store_whose_documents_are_the_answers(client):
    store = Chroma("faq", DeterministicFakeEmbedding(size=4), client=client)
    store.add_texts(["Every hour."], [{"title": "Ferries?"}], ids=["ferry"])
    entries = curated_from_chroma(store, question_key="title", answer_key=None)
    assert entries == [Curated("Ferries?", "Every hour.", "ferry")]


def test_a_record_without_an_answer_is_named_with_the_keys_it_has(collection):
    add(collection, ["One?", "Two?"], [{"answer": "1"}, {"reply": "2"}])
    with pytest.raises(ConfigError, match=r"'id-1': it has no 'answer'.*\['reply'\]"):
        curated_from_chroma(collection)


def test_an_empty_result_is_refused_so_that_a_sync_cannot_retire_everything(collection):
    with pytest.raises(ConfigError, match="no records"):
        curated_from_chroma(collection)


def test_the_question_cannot_be_its_own_answer(collection):
    with pytest.raises(ConfigError, match="same text"):
        curated_from_chroma(collection, answer_key=None)


def test_a_status_and_dates_in_the_metadata_are_honoured(collection):
    limits = [{"status": "draft"}, {"valid_until": "2020-01-31"}, {"expires_at": 1_580_000_000}]
    add(collection, ["A?", "B?", "C?"], [{"answer": "x"} | each for each in limits])
    draft, ended, expired = curated_from_chroma(collection)
    assert draft.draft
    assert (str(ended.valid_until), expired.ends_at) == ("2020-01-31", 1_580_000_000)


@pytest.mark.parametrize("key", ["plan", "cohort"])
def test_metadata_that_may_limit_an_answer_must_be_named_or_ignored(collection, key):
    add(collection, ["A?"], [{"answer": "x", key: "pro", "source": "faq.pdf", "page": 3}])
    with pytest.raises(ConfigError, match=rf"'id-0'.*audience_keys with {key}.*ignore_keys"):
        curated_from_chroma(collection)
    assert curated_from_chroma(collection, audience_keys=[key])[0].audience == {key: "pro"}
    assert curated_from_chroma(collection, ignore_keys=[key])[0].audience == {}
