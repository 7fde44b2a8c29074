import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest


class Server:
    """`chroma run` on 127.0.0.1."""

    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        self._folder = folder
        self.url = f"http://127.0.0.1:{self._port}"
        self.start()

    def start(self):
        command = [Path(sys.executable).with_name("chroma"), "run", "--host", "127.0.0.1"]
        command += ["--port", str(self._port), "--path", self._folder]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=self._folder)
        deadline = time.monotonic() + 120
        while self.process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self._port)) == 0:
                    return
            time.sleep(0.05)
        self.stop()
        pytest.fail("chroma run did not start")

    def stop(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("chroma"))
    yield server
    server.stop()


@pytest.fixture(params=["embedded", "server"])
def location(request, tmp_path):
    if request.param == "server":
        return request.getfixturevalue("server").url
    return tmp_path / "index"
