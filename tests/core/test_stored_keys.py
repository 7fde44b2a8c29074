"""Stored records are found by these ids and keys, so a change to one needs a migration."""

import pytest

from krites_core import Curated, Request


def test_ids_and_scopes_are_made_as_they_were():
    assert Curated(" When do you open? ", "At nine.").id == "5b350357ef7228ec"
    assert Request.fingerprint("a", {"t": 0}) == "7f0958220b14d21bfe9397db0b6dabf4"


@pytest.mark.parametrize(
    ("call", "case", "key", "partition"),
    [
        (
            Request("Hi"),
            "cca8d9d565fd015bd252e06e7b43c212",
            "ef140987f03d6dcdf5a44abc3767f743",
            "4748c5204656622a4632c17f27057cf5",
        ),
        (
            Request("Ou\u0300 est mon colis ? ", "model-a", "north", system_prompt="Be brief."),
            "a63355872234c2818794b36d7c54f51c",
            "ee5ce7bdcddf4ea5abd482c9eb410e4a",
            "39400e96da9b801a6b9a1927bbf52be2",
        ),
    ],
)
def test_records_are_stored_under_the_same_keys(make, call, case, key, partition):
    krites = make()
    krites.finish(call, "An answer.")
    assert krites.explain(call).case_id == case
    stored = [(one.asked.key, one.partition) for one in krites._runtime.store.all_entries(0)]
    assert stored == [(key, partition)]
