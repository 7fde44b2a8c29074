import json
import subprocess
import sys
import time
from dataclasses import dataclass
from types import SimpleNamespace

import pytest

from krites_core.cli import main
from tests.cli.sample import FAQ


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture(autouse=True)
def _no_store_from_the_shell(monkeypatch):
    monkeypatch.delenv("KRITES_STORE", raising=False)
    monkeypatch.delenv("KRITES_TARGET", raising=False)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def run(capsys):
    """Runs `krites` in this process."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_:
            main([str(argument) for argument in arguments])
        return Result(exit_.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def spawn():
    """Starts `krites` in a process of its own, and ends it after the test."""
    started = []

    def spawn(*arguments, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [sys.executable, "-m", "krites_core", *arguments]
        started.append(subprocess.Popen(command, **pipes | options))
        return started[-1]

    yield spawn
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def store(request, monkeypatch):
    """The store that commands use: a folder, or the server that the test is parametrised with."""
    if getattr(request, "param", "sqlite") == "sqlite":
        return ".krites"
    url = request.getfixturevalue(f"{request.param}_url")
    monkeypatch.setenv("KRITES_STORE", url)
    return url


@pytest.fixture
def app(make, store):
    """A running app with no judge. It is on the real clock, as the commands are."""
    return make(store, curated=FAQ, judge=None, clock=time.time)


@pytest.fixture
def near_miss(app, embedder):
    """Has the app asked a question in the grey zone, and returns its case's id."""

    def near_miss(question, *, near=FAQ[0].question, times=1, tenant=""):
        embedder.place(question, near=near, cosine=0.8)
        for _ in range(times):
            assert app.lookup(question, tenant=tenant) is None
        return app.explain(question, tenant=tenant).case_id

    return near_miss


@pytest.fixture
def myapp(monkeypatch, embedder, judge):
    """An importable module, so that commands can be given myapp:embedder and myapp:judge."""
    monkeypatch.setitem(sys.modules, "myapp", SimpleNamespace(embedder=embedder, judge=judge))
