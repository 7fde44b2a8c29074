"""Measures the proxy: what it adds to a miss, and one worker with 200 streams open at once.

    python -m benchmarks.proxy

The proxy is a process of its own, on SQLite, with no judge and a stand-in embedder. The upstream is
a stand-in in this process. It needs Linux, and exits with 1 if a limit is passed.
"""

import asyncio
import json
import os
import re
import secrets
import statistics
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from benchmarks.server import FAQ, WordEmbedder
from krites_core import Krites, Policy, read_faq

ADDED_MS, MISSES = 3, 300
STREAMS, ROUNDS, WORDS, GROWTH_MB = 200, 8, 50, 5

_TOKEN = secrets.token_hex(24)
_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
_END = b"0\r\n\r\n"

Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]


def event(text: str, reason: str | None = None) -> bytes:
    choice = {"index": 0, "delta": {"content": text}, "finish_reason": reason}
    data = f"data: {json.dumps({'model': 'stand-in', 'choices': [choice]})}\n\n".encode()
    return b"%x\r\n%s\r\n" % (len(data), data)


class StandIn:
    """Repeats a question's last word. After each word it waits for all parties to `together`."""

    def __init__(self) -> None:
        self.together, self.words, self.reason = asyncio.Barrier(2), 1, "length"

    async def __call__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                [length] = re.findall(rb"(?i)length: (\d+)", await reader.readuntil(b"\r\n\r\n"))
                body = json.loads(await reader.readexactly(int(length)))
                word = body["messages"][0]["content"].split()[-1]
                for at in range(self.words):
                    writer.write(_HEAD * (at == 0) + event(f"{word} "))
                    await self.together.wait()
                writer.write(event("", self.reason) + _END)
        writer.close()


async def start(connection: Connection, question: str, seed: int = 0) -> None:
    """Ask, and return at the reply's first byte."""
    reader, writer = connection
    said = [{"role": "user", "content": question}]
    body = json.dumps({"model": "stand-in", "stream": True, "seed": seed, "messages": said})
    head = f"Host: localhost\r\nAuthorization: Bearer {_TOKEN}\r\nContent-Length: {len(body)}"
    writer.write(f"POST /v1/chat/completions HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
    if b"chunked" not in await reader.readuntil(b"\r\n\r\n"):
        raise RuntimeError("the reply is an error or a hit")


async def text_of(reader: asyncio.StreamReader) -> str:
    data = b""
    while size := int(await reader.readline(), 16):
        data += (await reader.readexactly(size + 2))[:-2]
    await reader.readline()
    chunks = (json.loads(line[6:]) for line in data.split(b"\n\n") if line)
    return "".join(chunk["choices"][0]["delta"]["content"] for chunk in chunks)


def cpu_ms(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e6


def memory_mb(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


async def added_time(own: Krites, pid: int, port: int, stand_in: StandIn) -> bool:
    """Medians of CPU time. The replies are cut off, so both sides' stores stay the same."""
    connection = await asyncio.open_connection("127.0.0.1", port)
    lookups, misses = [], []
    for question in (f"Where is parcel {at}" for at in range(MISSES)):
        before = time.thread_time()
        own.lookup(question)
        lookups.append((time.thread_time() - before) * 1_000)
        before = cpu_ms(pid)
        await start(connection, question)
        # A thread's time is counted when it comes to rest.
        await asyncio.sleep(0.005)
        misses.append(cpu_ms(pid) - before)
        await stand_in.together.wait()
        await text_of(connection[0])
        await asyncio.sleep(0.005)
    connection[1].close()
    lookup = statistics.median(lookups)
    added = statistics.median(misses) - lookup
    print(f"Up to its first byte, a miss adds {added:.2f} ms to the lookup's {lookup:.2f}.")
    return added <= ADDED_MS


async def open_streams(pid: int, port: int) -> bool:
    async def is_mixed(name: str, turn: int) -> bool:
        connection = await asyncio.open_connection("127.0.0.1", port)
        await start(connection, f"Where is order {name}", seed=turn)
        text = await text_of(connection[0])
        connection[1].close()
        return text != f"{name} " * WORDS

    mixed, memory, before = 0, [], cpu_ms(pid)
    for turn in range(ROUNDS):
        streams = (is_mixed(f"{at:04}", turn) for at in range(STREAMS))
        mixed += sum(await asyncio.wait_for(asyncio.gather(*streams), 600))
        memory.append(memory_mb(pid))
    each = (cpu_ms(pid) - before) / (ROUNDS * STREAMS)
    print(f"{ROUNDS} rounds of {STREAMS} open streams, {WORDS} chunks each: {mixed} mixed replies.")
    print(f"CPU time a stream: {each:.1f} ms. MB after each round:", *map(round, memory))
    return not mixed and memory[-1] - memory[ROUNDS // 2] <= GROWTH_MB


async def main(folder: Path) -> bool:
    stand_in, faq = StandIn(), read_faq(FAQ).entries
    upstream = await asyncio.start_server(stand_in, "127.0.0.1", 0, backlog=STREAMS)
    upstream_port = upstream.sockets[0].getsockname()[1]
    # A small capacity, so that stored answers do not count as growth.
    settings: dict[str, Any] = {"curated": faq, "judge": None, "policy": Policy(capacity=STREAMS)}
    Krites(folder / "served", embedder=WordEmbedder(), **settings).close()
    server = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "krites_core", "serve", "--store", folder / "served"),
        *("--port", "0", "--embedder", "benchmarks.server:WordEmbedder"),
        *("--upstream", f"http://127.0.0.1:{upstream_port}"),
        env=os.environ | {"KRITES_API_TOKEN": _TOKEN},
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        assert server.stdout
        port = int((await server.stdout.readline()).rpartition(b":")[2])
        with Krites(folder / "own", embedder=WordEmbedder(), **settings) as own:
            quick = await added_time(own, server.pid, port, stand_in)
        stand_in.together, stand_in.words, stand_in.reason = asyncio.Barrier(STREAMS), WORDS, "stop"
        return await open_streams(server.pid, port) and quick
    finally:
        server.terminate()
        await server.wait()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not asyncio.run(main(Path(folder))))
