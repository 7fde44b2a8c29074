import pytest
from llama_index.core import Settings

from krites_core import Policy
from krites_llamaindex import KritesLLM
from tests.llamaindex.fakes import LOCK, PAGES, Model, Words, index_of


@pytest.fixture(autouse=True)
def _fresh_globals():
    before = dict(vars(Settings))
    # `install` changes the manager in place, and another folder's test may have made one.
    Settings._callback_manager = None
    yield
    vars(Settings).update(before)


@pytest.fixture
def krites(make):
    """It does not race, or a quick judge would decide who answers. test_first_ask.py races."""
    return make(curated=[LOCK], policy=Policy(first_ask="background", judge_calls_per_second=None))


@pytest.fixture
def model():
    return Model()


@pytest.fixture
def llm(model, krites):
    return KritesLLM(model, krites)


@pytest.fixture
def words():
    return Words()


@pytest.fixture
def index(words):
    return index_of(*PAGES, embed_model=words)


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def asynchronous(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def streaming(request):
    return request.param
