"""Runs the server in several processes."""

from uvicorn import Config
from uvicorn.supervisors import Multiprocess


class _Supervisor(Multiprocess):
    """Uvicorn keeps each worker's end of its health-check pipe open. So a worker that died during
    a check would look merely slow, and no worker would be replaced until that check timed out."""

    def keep_subprocess_alive(self) -> None:
        for worker in self.processes:
            worker.child_conn.close()
        super().keep_subprocess_alive()


def run_workers(config: Config) -> None:
    _Supervisor(config, sockets=[config.bind_socket()]).run()
