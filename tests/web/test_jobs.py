import tempfile
import threading

import pytest

from krites_core import ConfigError
from krites_core.web.jobs import KEPT_SECONDS, Jobs, work_folder
from tests.redis_server import wait_until
from tests.support import Clock


@pytest.fixture
def go():
    event = threading.Event()
    yield event
    event.set()


def test_another_worker_sees_the_progress_and_the_result(tmp_path, go):
    def work(folder, progress):
        progress(3, 10)
        go.wait()
        return ["found"]

    job, other = Jobs(tmp_path, int).start("gaps", work), Jobs(tmp_path, int)
    wait_until(lambda: other.get("gaps", job).done == 3, "the progress")
    assert other.get("import", job) is None
    go.set()
    wait_until(lambda: other.latest("gaps").state == "done", "the end")
    assert other.result(other.latest("gaps")) == ["found"]


def test_stopping_ends_a_job_at_its_next_step(tmp_path, go):
    def work(folder, progress):
        while not go.wait(0.01):
            progress(1, 2)

    jobs = Jobs(tmp_path, int)
    job = jobs.start("import", work)
    jobs.stop()
    assert "server stopped" in jobs.get("import", job).problem


def test_a_job_that_has_gone_quiet_has_failed(tmp_path, clock, go):
    job = Jobs(tmp_path, int, clock).start("gaps", lambda *_: go.wait())
    assert "server stopped" in Jobs(tmp_path, int, Clock(clock() + 61)).get("gaps", job).problem


@pytest.mark.parametrize(("error", "shown"), [(ConfigError, True), (RuntimeError, False)])
def test_only_krites_own_messages_are_shown(tmp_path, error, shown):
    def work(folder, progress):
        raise error("a secret")

    jobs = Jobs(tmp_path, int)
    job = jobs.start("gaps", work)
    wait_until(lambda: jobs.get("gaps", job).state == "failed", "the failure")
    assert ("a secret" in jobs.get("gaps", job).problem) == shown


def test_jobs_are_bounded_in_number_and_age(tmp_path, clock, go):
    jobs = Jobs(tmp_path, int, clock)
    for _ in range(15):
        clock.advance(1)
        jobs.start("gaps", lambda *_: None)
    assert len(jobs.tidy()) == 10
    clock.advance(KEPT_SECONDS + 1)
    assert jobs.latest("gaps") is None
    assert not list(tmp_path.glob("gaps-*"))
    for _ in range(4):
        jobs.start("gaps", lambda *_: go.wait())
    with pytest.raises(ConfigError, match="busy"):
        jobs.start("gaps", lambda *_: None)


def test_an_erasure_deletes_copied_questions_even_if_it_came_during_the_job(tmp_path, go):
    erasures = [0]
    jobs = Jobs(tmp_path, lambda: erasures[0])
    upload = jobs.start("preview", lambda *_: None)
    gaps = jobs.start("gaps", lambda *_: go.wait(), copies_questions=True)
    erasures[0] += 1
    go.set()
    wait_until(lambda: jobs.get("gaps", gaps) is None, "the end")
    assert [job.id for job in jobs.tidy()] == [upload]
    assert not jobs.folder(gaps).exists()


def test_a_start_deletes_the_jobs_of_a_killed_server_and_not_a_running_one(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    Jobs(tmp_path / "krites-serve-killed", int).start("gaps", lambda *_: None)
    with work_folder() as running:
        assert list(tmp_path.glob("krites-serve-*")) == [running]
        job = Jobs(running, int).start("gaps", lambda *_: None)
        with work_folder():
            assert (running / job).exists()
