"""Uploads live in the store, so any server can go on with one."""

import random
import threading
from itertools import cycle

import httpx
import pytest

from krites_core import ConfigError
from krites_core.web.uploads import Uploads
from tests.redis_server import wait_until
from tests.web.sample import ADMIN, form_of, miss, on_every_store


@pytest.fixture
def uploads(krites, clock):
    return Uploads(lambda: krites.records.backend, clock)


@on_every_store
def test_each_request_may_go_to_another_server(serve, make, store, krites):
    servers = cycle([serve(krites), serve(make(store, judge=None))])
    with httpx.Client(trust_env=False, timeout=60) as client:

        def send(path, **options):
            method, headers = "POST" if options else "GET", {"Host": "127.0.0.1"}
            reply = client.request(method, next(servers) + path, headers=headers, **options)
            return send(reply.headers["location"]) if reply.is_redirect else reply

        form = form_of(send("/sign-in", data={"token": ADMIN}))
        file = {"file": ("faq.csv", "question,answer\nAny fees?,None.\n")}
        job = send("/answers/upload", data=form, files=file).url.params["job"]
        wait_until(lambda: "Import 1" in send(f"/answers/preview?job={job}").text, "the preview")
        for _ in range(2):
            send(f"/answers/import?job={job}", data=form)
        wait_until(lambda: "1 new" in send(f"/answers/import?job={job}").text, "the import")
        miss(krites, "Mortgages?")
        [[gap]] = krites.gaps()
        added = send("/gaps/add", data=form | {"gap": gap.id, "answer": "No."})
        assert "now gets this answer" in added.text
    assert krites.lookup("Any fees?").answer == "None."


@on_every_store
def test_forget_erases_an_upload_and_its_running_job_writes_nothing_more(uploads, krites):
    content, go = random.Random(0).randbytes(1_200_000), threading.Event()
    job = f"{uploads.keep(content)}-a"
    uploads.start(job, lambda _: go.wait(30) and "north's text")
    assert uploads.content(job) == content
    krites.forget("north")
    go.set()
    uploads.stop()
    assert krites.records.backend.count("upload") == 0
    with pytest.raises(ConfigError, match="no longer kept"):
        uploads.content(job)


def test_a_job_whose_server_died_has_failed(uploads, krites, clock):
    job, go = f"{uploads.keep(b'')}-a", threading.Event()
    uploads.start(job, lambda _: go.wait(30))
    later = Uploads(lambda: krites.records.backend, lambda: clock() + 61)
    assert (uploads.job(job).state, later.job(job).state) == ("running", "failed")
    go.set()
    uploads.stop()


def test_only_the_latest_ten_are_kept(uploads):
    first, second, *_ = [uploads.keep(b"text") for _ in range(11)]
    assert uploads.content(second) == b"text"
    with pytest.raises(ConfigError, match="no longer kept"):
        uploads.content(first)
