"""Folders and zips."""

import shutil
import zipfile
from pathlib import Path

import pytest

from krites_core import ConfigError, read_faq
from krites_core.curation.files import limits

FILES = {
    "repairs/service.md": "---\ntitle: Book a service\nid: 41\n---\nSee ![it](slots.png).",
    "repairs/slots.png": "x",
    "repairs/Wheel-truing.md": "Fifteen euros.",
    "shop/faq.csv": "q,a\nGift cards?,Yes.\n",
    "_drafts/sale.md": "# Sale\nHalf price.",
    "README.md": "# Our docs\nRun the generator.",
    "_config.yml": "theme: plain",
    "terms.pdf": "x",
    ".git/x.md": "# Hidden\nx",
}


@pytest.fixture
def folder():
    for name, text in FILES.items():
        Path("help", name).parent.mkdir(parents=True, exist_ok=True)
        Path("help", name).write_text(text)
    return Path("help")


def zipped(members):
    with zipfile.ZipFile("a.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, text in members:
            archive.writestr(name, text)
    return "a.zip"


def test_a_folder_and_its_zips_give_the_same_entries(folder):
    faq = read_faq(folder, base_url="https://x.example")
    assert {each.question: each.answer for each in faq if not each.draft} == {
        "Book a service": "See ![it](https://x.example/repairs/slots.png).",
        "Wheel truing": "Fifteen euros.",
        "Gift cards?": "Yes.",
    }
    assert "files that give no entries: 'README.md', '_config.yml', 'terms.pdf'" in faq.notes
    windows = zipped((name.replace("/", "\\"), text) for name, text in FILES.items())
    for source in (windows, shutil.make_archive("outer", "zip", ".", "help")):
        assert read_faq(source, base_url="https://x.example").entries == faq.entries


def test_a_second_import_shows_what_changed_and_what_disappeared(make, folder):
    krites = make()
    krites.sync(folder)
    (folder / "repairs/service.md").write_text("---\ntitle: Get a service\nid: 41\n---\nCall.")
    (folder / "shop/faq.csv").unlink()
    changes = krites.sync(folder)
    assert (changes.added, changes.changed) == ([], ["41"])
    assert changes.missing == [krites.lookup("Gift cards?").curated_id]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("z.md", b"# Caf\xe9\nx"),
        ("z.md", b"---\na: b: c\n---\nx"),
        ("z.json", b"{"),
        ("z.csv", b"x,y"),
    ],
)
def test_one_unreadable_file_is_named_and_nothing_is_imported(make, folder, name, content):
    (folder / "shop" / name).write_bytes(content)
    krites = make()
    for source in (folder, shutil.make_archive("help", "zip", "help")):
        with pytest.raises(ConfigError, match=f"help(.zip)?, shop/{name}: "):
            krites.sync(source)
    assert list(krites.curated()) == []


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("../x.md", "leads out"),
        ("a\\..\\..\\x.md", "leads out"),
        ("/x.md", "leads out"),
        ("C:\\x.md", "leads out"),
        ("a/" * 17 + "x.md", "limit of 16"),
    ],
)
def test_a_zip_with_a_bad_path_is_refused(name, message):
    with pytest.raises(ConfigError, match=message):
        read_faq(zipped([("ok.md", "# A\nb"), (name, "# C\nd")]))


def test_a_zip_past_a_limit_is_refused_before_it_is_unpacked(monkeypatch):
    many = zipped((f"{n}.md", "") for n in range(limits.MAX_FILES + 1))
    with monkeypatch.context() as patch:
        patch.delattr(zipfile.ZipFile, "open")
        with pytest.raises(ConfigError, match="10,000 files"):
            read_faq(many)
    large = zipped((f"{n}.md", bytes(1_000_000)) for n in range(251))
    monkeypatch.delattr(zipfile.ZipFile, "open")
    with pytest.raises(ConfigError, match="unzips to 251 MB"):
        read_faq(large)


def test_a_damaged_zip_and_a_link_out_of_a_folder_get_a_message(folder):
    Path("a.zip").write_text("not a zip")
    with pytest.raises(ConfigError, match="cannot be unzipped"):
        read_faq("a.zip")
    (folder / "out.md").symlink_to(Path("a.zip").resolve())
    with pytest.raises(ConfigError, match=r"'out\.md' is a link that leads out"):
        read_faq(folder)
