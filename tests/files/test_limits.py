import zipfile
from pathlib import Path

import pytest

from krites_core import ConfigError
from krites_core.curation.faq import read_faq
from krites_core.curation.files import limits


def refused(name, text, message):
    Path(name).write_text(text)
    with pytest.raises(ConfigError, match=message):
        read_faq(name)


@pytest.mark.parametrize(
    ("name", "megabytes"), [("a.csv", 500), ("a.jsonl", 500), ("a.json", 100), ("a.yaml", 100)]
)
def test_a_large_file_is_refused_unread(name, megabytes):
    with open(name, "wb") as file:
        file.truncate(megabytes * 1_000_000 + 1)
    with pytest.raises(ConfigError, match=f"limit of {megabytes} MB"):
        read_faq(name)


@pytest.mark.parametrize("name", ["a.json", "a.jsonl", "a.yaml"])
def test_nesting_stops_at_32_levels(name):
    def nested(levels):
        return '{"q": "A?", "a": "b", "x": ' + "[" * (levels - 1) + "]" * (levels - 1) + "}"

    Path(name).write_text(nested(32))
    assert len(read_faq(name).entries) == 1
    refused(name, nested(33), "limit of 32 levels")
    refused(name, nested(200_000), "limit of 32 levels|maximum nesting depth")


def test_aliases_cannot_multiply_without_end():
    levels = [f"l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 9)}]" for n in range(1, 12)]
    refused("a.yaml", "\n".join(["l0: &l0 x", *levels]), "aliases.*5,000,000 values")


def test_aliases_cannot_nest_without_end():
    levels = [f"l{n}: &l{n} [*l{n - 1}]" for n in range(1, 2_000)]
    refused("a.yaml", "\n".join(["l0: &l0 x", *levels]), "32 levels")


def test_text_that_an_alias_repeats_counts_each_time():
    rows = "".join(f"- {{q: q{n}, a: *long}}\n" for n in range(300))
    refused("a.yaml", f"- {{q: q, a: &long {'x' * 999_999}}}\n{rows}", "250,000,000 characters")


def test_countless_small_things_are_refused_before_parsing():
    refused("a.json", "[" + "{}," * limits.MAX_VALUES, "commas and brackets")
    refused("a.csv", "q,a" + "\n" * (limits.MAX_LINES + 1), "5,000,000 lines")
    refused("a.csv", "q,a\n" + "," * (limits.MAX_LINE_CHARS + 1), "a line is over")


def test_a_workbook_that_unzips_to_too_much_is_refused():
    with (
        zipfile.ZipFile("a.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("xl/sharedStrings.xml", "w") as part,
    ):
        for _ in range(251):
            part.write(bytes(1_000_000))
    with pytest.raises(ConfigError, match="unzips to 251 MB"):
        read_faq("a.xlsx")
