"""The shop as a LangChain app, in which the judge races the model.

Nothing sleeps. Each message draws a time for the model and one for the judge, and the judge is held
back unless its time is the shorter. So the figures are the same on any machine, but the times are
assumed: log-normal, with the medians below and two thirds within a factor of 1.5.
"""

import math
import random
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_core.tools import tool

from krites_core import Judge, Krites
from krites_langchain import KritesCache, KritesMiddleware

AnyJudge = TypeVar("AnyJudge", bound=Judge)

PROMPT = "You are the support assistant of a mattress shop. Answer briefly and politely."
REPLY_SECONDS, FIRST_TOKEN_SECONDS = 2.0, 0.6
_SPREAD = math.log(1.5)


@tool
def order_status(order_id: str) -> str:
    """Look up where a customer's order is."""
    return "Shipped."


@tool
def cancel_order(order_id: str) -> str:
    """Cancel a customer's order."""
    return "Cancelled."


@dataclass
class App:
    """`judge_seconds` is the judge's median time, and 0 makes it always the quicker."""

    way: Literal["middleware", "invoke", "stream"]
    judge_seconds: float = 0
    _may_answer: threading.Event = field(default_factory=threading.Event)

    def timed(self, judge: AnyJudge) -> AnyJudge:
        decide = judge.judge
        vars(judge)["judge"] = lambda case: self._may_answer.wait() and decide(case)
        return judge

    def __call__(self, krites: Krites) -> Callable[[str], str | None]:
        draw, quicker = random.Random(0), False

        def think() -> None:
            if quicker:
                self._may_answer.set()
                krites.drain(60)

        class Model(BaseChatModel):
            @property
            def _llm_type(self) -> str:
                return "shop"

            def bind_tools(self, tools: Any, **kwargs: Any) -> Any:
                return self.bind(tools=tools, **kwargs)

            def _generate(self, *args: Any, **kwargs: Any) -> ChatResult:
                return generate_from_stream(self._stream())

            def _stream(self, *args: Any, **kwargs: Any) -> Iterator[ChatGenerationChunk]:
                think()
                yield ChatGenerationChunk(message=AIMessageChunk(content="The model's answer."))

        model = Model(cache=None if self.way == "middleware" else KritesCache(krites))
        tools, middleware = [order_status, cancel_order], [KritesMiddleware(krites)]
        agent: Any = create_agent(model, tools, system_prompt=PROMPT, middleware=middleware)
        model_seconds = FIRST_TOKEN_SECONDS if self.way == "stream" else REPLY_SECONDS

        def ask(text: str) -> str | None:
            nonlocal quicker
            judged, replied = (draw.lognormvariate(0, _SPREAD) for _ in range(2))
            quicker = judged * self.judge_seconds < replied * model_seconds
            messages = [("system", PROMPT), ("human", text)]
            self._may_answer.clear()
            if self.way == "middleware":
                reply = agent.invoke({"messages": messages[1:]})["messages"][-1]
            elif self.way == "stream":
                reply, *_ = model.stream(messages)
            else:
                reply = model.invoke(messages)
            self._may_answer.set()
            served: str | None = reply.response_metadata.get("krites", {}).get("curated_id")
            return served

        self._may_answer.set()
        return ask
