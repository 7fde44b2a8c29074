"""Chroma reads a .env in the working folder, which in an app is the app's own."""

import subprocess
import sys

import pytest

from krites_core import ChromaIndex
from tests.core.faq import HONEY


@pytest.mark.parametrize("content", [b"MIGRATIONS=true", b"MIGRATIONS=none", b"NAME=\xe9"])
def test_the_apps_env_file_does_not_change_the_index(make, embedder, tmp_path, content):
    index = ChromaIndex(tmp_path / "index")
    (tmp_path / ".env").write_bytes(content)
    krites = make(index=index, curated=[HONEY])
    near = embedder.place("can my dog have honey", near=HONEY.question, cosine=0.97)
    krites._runtime.keep_up()
    assert krites.lookup(near).curated_id == HONEY.id
    assert not krites.stats().faults


def test_an_env_file_that_stops_the_import_is_named(tmp_path):
    (tmp_path / ".env").write_text("MIGRATIONS=CANARY")
    code = "from krites_core import ChromaIndex; ChromaIndex('index')"
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "ConfigError" in error
    assert str(tmp_path / ".env") in error
    assert "CANARY" not in error
