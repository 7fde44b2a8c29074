"""A query whose response may be a stream, which goes on after the query has returned."""

import itertools
import threading
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Any

from llama_index.core.base.response.schema import (
    RESPONSE_TYPE,
    AsyncStreamingResponse,
    Response,
    StreamingResponse,
)

from krites_llamaindex._call import Call
from krites_llamaindex._context import Streamed

# Identical queries wait for a stream only while someone reads it. Its reader may be waiting for
# them, as when several are gathered before any is read.
_UNREAD_SECONDS = 0.5


class Query(Call[RESPONSE_TYPE]):
    """A call to an engine. A streamed response stores itself once it has been read."""

    def finish(self, result: object) -> None:
        if not self._follows(result):
            super().finish(result)

    async def afinish(self, result: object) -> None:
        if not self._follows(result):
            await super().afinish(result)

    def _follows(self, response: object) -> bool:
        if not isinstance(response, Streamed):
            return False
        unread = threading.Timer(_UNREAD_SECONDS, self.abandon)
        unread.daemon = True
        unread.start()
        # Not the response itself: a cycle would keep a dropped stream from closing at once.
        whole = Response(None, response.source_nodes, response.metadata)
        tokens = response.response_gen

        def read() -> Any:
            unread.cancel()
            return tokens

        def join(_: object, token: str) -> Response:
            self.see(None, token)
            return whole

        if isinstance(response, StreamingResponse):
            response.response_gen = self.context.carry(self.stream(read, bool, join))
        else:
            response.response_gen = self.context.acarry(self.astream(read, bool, join))
        return True


def started(response: RESPONSE_TYPE) -> RESPONSE_TYPE:
    """The response, once its first text has come. Until then the judge can still win a race."""
    if isinstance(response, StreamingResponse):
        tokens = response.response_gen
        first = next(filter(None, tokens), "")
        response.response_gen = (token for token in itertools.chain([first], tokens))
    return response


async def astarted(response: RESPONSE_TYPE) -> RESPONSE_TYPE:
    async def again(first: str, rest: AsyncIterator[str]) -> AsyncGenerator[str, None]:
        yield first
        async for token in rest:
            yield token

    if isinstance(response, AsyncStreamingResponse):
        tokens = response.response_gen
        first = await anext((token async for token in tokens if token), "")
        response.response_gen = again(first, tokens)
    return response
