"""What the first release offered. Lines may be added to the lists here, and never changed."""

import inspect
import pkgutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import typer.main

from krites_core import Curated, Request
from krites_core.cli import build


def _lines(name):
    return [line.split() for line in Path(__file__).with_name(name).read_text().splitlines()]


def test_released_names_take_their_arguments():
    """In names.txt, `*` marks an argument that is passed by keyword, and `?` an optional one."""
    for name, *released in _lines("names.txt"):
        found = pkgutil.resolve_name(name)
        if not released:
            continue
        signature = inspect.signature(found)
        own = ["self"] if "self" in signature.parameters else []
        by_place = own + [each.rstrip("?") for each in released if each[0] != "*"]
        by_keyword = {each.strip("*?"): None for each in released if each[0] == "*"}
        bound = signature.bind(*by_place, **by_keyword).arguments
        assert [bound.get(each) for each in by_place] == by_place, name
        signature.bind(*own, **{each.strip("*"): None for each in released if each[-1] != "?"})


@pytest.mark.parametrize("line", _lines("flags.txt"), ids=lambda line: line[0])
def test_released_commands_take_their_flags(line):
    command = typer.main.get_command(build()).commands[line[0]]
    flags = {flag for option in command.params for flag in option.opts + option.secondary_opts}
    assert set(line[1:]) <= flags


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
def test_records_are_stored_under_the_same_keys(make, tmp_path, call, case, key, partition):
    krites = make()
    krites.finish(call, "An answer.")
    assert krites.explain(call).case_id == case
    path = tmp_path / "store" / "krites.sqlite3"
    with closing(sqlite3.connect(path)) as database:
        stored = database.execute("SELECT key, partition FROM entries").fetchall()
    assert stored == [(key, partition)]
