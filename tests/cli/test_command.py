import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from krites_core.cli import build, main
from krites_core.cli.common import plain, store_name, table
from tests.redis_server import free_port

COMMANDS = typer.main.get_command(build()).commands
READERS = [["stats"], ["report"], ["review"], ["ask", "Hi?"], ["forget", "a"], ["backup", "b"]]


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_examples_that_use_real_options(run, name):
    shown = run(name, "--help")
    assert shown.code == 0
    assert "--store" in shown.out
    examples = shown.out.partition("Examples:")[2].partition("\n\n")[0].strip().splitlines()
    assert any(f"krites {name}" in line for line in examples)
    for line in examples:
        words = shlex.split(line.partition("krites ")[2].partition(" | ")[0], comments=True)
        if words:
            command = COMMANDS[words[0]]
            command = command.commands[words[1]] if hasattr(command, "commands") else command
            known = {flag for option in command.params for flag in option.opts}
            assert {word for word in words if word.startswith("--")} <= known


def test_help_loads_no_heavy_library():
    heavy = ["anthropic", "genai_prices", "jinja2", "matplotlib", "onnxruntime", "redis", "yaml"]
    code = (
        "import atexit, sys; from krites_core.cli import main;"
        f"atexit.register(lambda: print('loaded', [m for m in {heavy} if m in sys.modules]));"
        "main(['--help'])"
    )
    out = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert out.startswith("Usage: krites")
    assert out.endswith("loaded []\n")


@pytest.mark.parametrize("command", READERS, ids=lambda words: words[0])
def test_a_missing_store_is_one_line_and_is_not_made(run, command):
    result = run(*command, "--store", "nowhere")
    assert (result.code, result.out, result.err.count("\n")) == (1, "", 1)
    assert "no Krites store at nowhere" in result.err
    assert not list(Path().iterdir())


def test_the_option_outranks_the_environment(run, app, monkeypatch):
    monkeypatch.setenv("KRITES_STORE", "elsewhere")
    assert "elsewhere" in run("stats").err
    assert run("stats", "--store", ".krites").code == 0


def test_a_password_is_never_echoed(run, monkeypatch):
    monkeypatch.setenv("KRITES_STORE", f"redis://:CANARY-4417@127.0.0.1:{free_port()}")
    down = run("stats")
    assert down.code == 1
    assert "CANARY" not in down.err + run("stats", "--help").out


@pytest.mark.parametrize("address", ["redis://me:CANARY@db:1", "rediss://db?password=x@CANARY"])
def test_a_store_is_named_by_its_host_alone(address):
    assert store_name(address) == "Redis at db"


def test_a_file_that_cannot_be_written_is_one_line(run, app):
    result = run("report", "--output", "missing/page.html")
    assert (result.code, result.err) == (
        1,
        "krites: missing/page.html: No such file or directory\n",
    )


def test_a_missing_extra_is_named(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "langchain_ollama", None)
    result = run("worker", "--judge", "ollama:small")
    assert (result.code, result.err.count("\n")) == (1, 1)
    assert "krites-cache[ollama]" in result.err


def test_a_closed_pipe_ends_quietly(spawn, app):
    reader, writer = os.pipe()
    os.close(reader)
    process = spawn("stats", stdout=writer)
    os.close(writer)
    assert process.communicate(timeout=60)[1] == ""
    assert process.returncode == 1


def test_text_that_the_terminal_cannot_encode_is_escaped(spawn, app):
    app.update("図書館?", "9時")
    process = spawn("stats", env=os.environ | {"PYTHONIOENCODING": "latin-1"})
    assert r"\u56f3" in process.communicate(timeout=60)[0]
    assert process.returncode == 0


def test_an_apps_own_module_is_found_in_the_current_folder(run, app):
    Path("shop_cache.py").write_text("from tests.support import PlacedEmbedder as make")
    result = run("ask", "How do I lock my card?", "--embedder", "shop_cache:make", "--json")
    assert result.json["hit"]["curated_id"] == "lock"


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("minilm", "not a built-in embedder"),
        ("absent:embedder", "No module named 'absent'"),
        ("myapp:absent", "no attribute 'absent'"),
    ],
)
def test_a_bad_embedder_names_the_cause(run, app, myapp, name, cause):
    result = run("ask", "Hi?", "--embedder", name)
    assert result.code == 1
    assert cause in result.err


def test_ordinary_text_in_any_script_is_left_alone():
    text = "C:\\new می\u200cخواهم 👩\u200d💻 図書館 [b]"
    assert plain(text) == text


def test_a_line_break_cannot_fake_a_row(capsys):
    table([("図書", "a\nb"), ("x", "c\rd")])
    assert capsys.readouterr().out == "図書  a\\nb\nx     c\\rd\n"


@pytest.mark.parametrize(
    "address",
    ["redis://:CANARY@127.0.0.1:1", "redis:/:CANARY@127.0.0.1:1", "app:CANARY@127.0.0.1:1"],
)
@pytest.mark.parametrize(
    "arguments",
    ["{}", "stats {}", "stats --top={}", "import {}", "report -o {}", "teach {}", "backup {}"],
)
def test_a_misplaced_address_is_neither_printed_nor_made_a_file(
    capsys, tmp_path, address, arguments
):
    with pytest.raises(SystemExit) as ended:
        main(arguments.format(address).split())
    assert ended.value.code in (1, 2)
    assert "CANARY" not in "".join(capsys.readouterr())
    assert not list(tmp_path.rglob("*CANARY*"))
