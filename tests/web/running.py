import socket
import threading
from contextlib import contextmanager

import uvicorn

from tests.redis_server import wait_until


@contextmanager
def running(app):
    """Runs a real server on a thread, and gives its address."""
    config = uvicorn.Config(app, log_config=None, ws="none", proxy_headers=False, access_log=False)
    listener, server = socket.create_server(("127.0.0.1", 0)), uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],))
    thread.start()
    try:
        wait_until(lambda: server.started, "the server")
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
    finally:
        server.should_exit = True
        thread.join()
