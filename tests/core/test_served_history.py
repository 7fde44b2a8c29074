"""Served answers wait in memory, and none is lost on the way to the store."""

import pytest

from krites_core import Curated
from krites_core.errors import UnavailableError
from tests.core.faq import HONEY


def test_an_edit_just_after_the_start_loses_none(make):
    krites = make(curated=[HONEY])
    hit = krites.lookup(HONEY.question)
    krites.curate([Curated("Where do I park?", "Behind the shop.")])
    assert [row.hit_id for row in krites.served().items] == [hit.id]


def test_a_failed_write_is_tried_again(make, monkeypatch):
    def fail(*_, **__):
        raise UnavailableError("the store is busy")

    krites = make(curated=[HONEY])
    with monkeypatch.context() as patch:
        patch.setattr(type(krites._runtime.store), "add_served", fail)
        hit = krites.lookup(HONEY.question)
        with pytest.raises(UnavailableError):
            krites.served()
    assert [row.hit_id for row in krites.served().items] == [hit.id]
