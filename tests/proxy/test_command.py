"""`krites serve --upstream` as its own process, with the TypeScript example as its client."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from krites_core import Case, ConfigError
from krites_core.cli.serve import serve
from krites_core.web.proxy.judge import upstream_judge
from krites_core.web.proxy.upstream import Upstream
from tests.proxy.clients import KEY
from tests.web.sample import API, LOCK

ROOT = Path(__file__).parents[2]
# Tests get an empty home folder, and npm's settings are in the real one.
HOME = os.path.expanduser("~")


@pytest.mark.processes
def test_typescript_example_with_the_openai_package(make, api, tmp_path):
    app = shutil.copytree(
        ROOT / "examples" / "typescript", tmp_path / "app", ignore=lambda *_: ["node_modules"]
    )
    variables = os.environ | {"HOME": HOME, "PYTHONPATH": str(ROOT), "KRITES_API_TOKEN": API}
    install = ["npm", "install", "--prefer-offline", "--no-audit", "--no-fund", "--ignore-scripts"]
    subprocess.run(install, cwd=app, env=variables, check=True)
    make(curated=[LOCK], judge=None).close()
    command = [sys.executable, "-m", "krites_core", "serve", "--store", "store", "--port", "0"]
    command += ["--embedder", "tests.support:PlacedEmbedder", "--upstream", api.url]
    with subprocess.Popen(
        command, env=variables | {"KRITES_UPSTREAM_KEY": KEY}, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            variables["KRITES_URL"] = re.search(r"http://\S+", server.stdout.readline())[0]
            output = subprocess.check_output(["npm", "start"], cwd=app, env=variables, text=True)
        finally:
            server.terminate()
    assert re.findall(r"\[(\w+)\] (.*)", output) == [
        ("curated", LOCK.answer),
        ("model", "Answer number 1."),
        ("generated", "Answer number 1."),
        ("model", "Answer number 2."),
    ]
    assert {headers["authorization"] for headers in api.headers} == {f"Bearer {KEY}"}


@pytest.mark.parametrize(
    ("model", "path"), [("claude-haiku-5-5", "/v1/messages"), ("small", "/v1/chat/completions")]
)
def test_judge_can_be_a_model_on_the_upstream(api, model, path):
    api.script(json.dumps({"match": 1, "reason": "The same."}))
    verdict = upstream_judge(Upstream(api.url, KEY), model).judge(Case("Freeze it?", (LOCK,)))
    assert (verdict.match, api.paths, api.requests[0]["model"]) == (LOCK.id, [path], model)
    assert KEY in str(api.headers)
    with pytest.raises(ConfigError, match="--upstream URL"):
        upstream_judge(None, model)


@pytest.mark.parametrize("options", [{"curated_for": "all"}, {"curated_for": "a", "upstream": "u"}])
def test_curated_for_is_all_and_needs_an_upstream(options):
    with pytest.raises(ConfigError, match="--curated-for takes"):
        serve(**options)
