import subprocess
import sys
import textwrap
from pathlib import Path

from tests.core.faq import LOOSE, origin

ROOT = Path(__file__).parents[2]
APP = """
import os, signal, sys
from krites_core import Krites
from tests.core.faq import HONEY, LOOSE
from tests.support import Clock, PlacedEmbedder, ScriptedJudge

embedder, judge = PlacedEmbedder(), ScriptedJudge()
embedder.place(LOOSE, near=HONEY.question, cosine=0.8)
krites = Krites(sys.argv[1], curated=[HONEY], judge=judge, embedder=embedder, clock=Clock())
judge.hold()
krites.lookup(LOOSE)
judge.wait_for_call()
"""


def run(code, *arguments):
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=120)


def test_a_hung_judge_does_not_keep_the_interpreter_alive(tmp_path, make):
    result = run(APP, tmp_path / "store")
    assert (result.returncode, result.stderr) == (0, "")
    stats = make(judge=None).stats()
    assert (stats.lookups, stats.queue_depth) == (1, 1)


def test_a_case_leased_by_a_killed_process_is_judged_when_the_lease_ends(
    tmp_path, make, clock, judge
):
    assert run(APP + "os.kill(os.getpid(), signal.SIGKILL)", tmp_path / "store").returncode == -9
    krites = make()
    assert (krites.drain(0.1), judge.cases) == (False, [])
    clock.advance(11)
    assert krites.drain(30)
    assert origin(krites.lookup(LOOSE)) == "promoted"


def test_a_forked_child_embeds_and_judges_with_the_real_embedder(tmp_path):
    code = """
        import os, sys
        from krites_core import Krites
        from tests.core.faq import HONEY, LOOSE
        from tests.support import ScriptedJudge

        krites = Krites(sys.argv[1], curated=[HONEY], judge=ScriptedJudge(), timeout_seconds=30)
        krites.lookup("Start the parent's embedding thread")
        if not os.fork():
            krites.lookup(LOOSE)
            sys.exit(0 if krites.drain(30) else 1)
        print(os.wait()[1], krites.lookup(LOOSE).origin, krites.stats().lookups)
    """
    assert run(code, tmp_path / "store").stdout.split() == ["0", "promoted", "3"]


def test_a_forked_child_gives_its_hits_other_ids_than_its_parent():
    code = """
        import os, random
        from krites_core.storage.hit_ids import generated_hit_id

        random.seed(0)
        if os.fork():
            os.wait()
        print(generated_hit_id("0" * 32), flush=True)
    """
    assert len(set(run(code).stdout.split())) == 2


def test_importing_the_core_loads_nothing_heavy():
    loaded = set(run("import sys, krites_core; print(*sys.modules)").stdout.split())
    heavy = {"anthropic", "chromadb", "huggingface_hub", "langchain_core", "llama_index"}
    heavy |= {"matplotlib", "onnxruntime", "openpyxl", "pyarrow", "redis", "torch"}
    assert "krites_core" in loaded
    assert not loaded & heavy
