"""Real LangChain parts, wired to the loopback server."""

import asyncio
import threading
from contextlib import nullcontext
from contextvars import copy_context
from functools import reduce
from operator import add

from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_core.documents import Document
from langchain_core.language_models import LLM, BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableParallel, RunnablePassthrough
from langchain_core.tools import tool
from pydantic import BaseModel

FAQ = "How do I lock my card?"
CURATED = "Open Cards and switch on Lock."
RIVER = "Could you name a river?"
RIVER_AGAIN = "Can you name a river?"
# Well under the 30 s for which a request would wait for one that never ends.
PATIENCE = 20


def claude(api, **settings):
    defaults = {"model": "claude-haiku-5-5", "api_key": "test", "max_tokens": 512, "max_retries": 0}
    return ChatAnthropic(base_url=api.url, **defaults | settings)


def origin(message):
    return message.response_metadata.get("krites", {}).get("origin")


def tenant(name):
    return {"metadata": {"krites_tenant": name}}


def total(chunks):
    return reduce(add, chunks)


class Order(BaseModel):
    """An order at the counter."""

    item: str
    qty: int


def stock_tool(looked_up):
    @tool
    def stock(sku: str) -> int:
        """How many of an item are in stock."""
        looked_up.append(sku)
        return 4

    return stock


class Completer(LLM):
    """A completion LLM that numbers its answers. `before` runs first, and may block or raise."""

    prompts: list = []  # noqa: RUF012 (pydantic copies it)
    before: object = None

    @property
    def _llm_type(self):
        return "completer"

    def _call(self, prompt, stop=None, run_manager=None, **kwargs):
        self.prompts.append(prompt)
        number = len(self.prompts)
        if self.before:
            self.before(number)
        return f"Completion {number}."


class Echo(BaseChatModel):
    """Takes any message. Given tools, it calls "ask" and repeats the result."""

    has_tools: bool = False

    @property
    def _llm_type(self):
        return "echo"

    def bind_tools(self, tools, **kwargs):
        return Echo(has_tools=True, cache=False)

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        reply = AIMessage(messages[-1].text)
        if self.has_tools and messages[-1].type != "tool":
            reply = AIMessage("", tool_calls=[{"name": "ask", "args": {}, "id": "1"}])
        return ChatResult(generations=[ChatGeneration(message=reply)])


class Shelf(BaseRetriever):
    page: str = "returns: 14 days"
    searches: int = 0

    def _get_relevant_documents(self, query, *, run_manager):
        self.searches += 1
        return [Document(self.page, id="p1", metadata={"source": "terms.md", "span": (3, 9)})]


def rag(model, shelf):
    prompt = ChatPromptTemplate([("system", "Use this: {context}"), ("human", "{question}")])
    found = RunnableParallel(context=shelf, question=RunnablePassthrough())
    return found.assign(answer=prompt | model | StrOutputParser())


def asking_agent(answer, middleware):
    """An agent whose last message is what `answer()` returns inside a tool."""

    @tool
    def ask() -> str:
        """Ask another model."""
        return answer()

    return create_agent(Echo(), [ask], middleware=[middleware])


class Arrivals:
    """Counts the lookups that have begun, so that a test can hold the model until all are in."""

    def __init__(self, krites, monkeypatch):
        self._arrived = threading.Semaphore(0)
        for name in ("begin", "abegin"):
            monkeypatch.setattr(krites, name, self._counting(getattr(krites, name)))

    def _counting(self, begin):
        def counted(*args, **kwargs):
            self._arrived.release()
            return begin(*args, **kwargs)

        return counted

    def wait_for(self, count):
        for _ in range(count):
            assert self._arrived.acquire(timeout=PATIENCE)


class Sync(nullcontext):
    def __enter__(self):
        return self

    def invoke(self, runnable, *args, **kwargs):
        return runnable.invoke(*args, **kwargs)

    def stream(self, runnable, *args, **kwargs):
        return list(runnable.stream(*args, **kwargs))

    def together(self, runnable, inputs, configs=None):
        configs = configs or [None] * len(inputs)
        outputs = [None] * len(inputs)

        def call(n):
            try:
                outputs[n] = runnable.invoke(inputs[n], configs[n])
            except Exception as error:
                outputs[n] = error

        threads = [threading.Thread(target=call, args=(n,)) for n in range(len(inputs))]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join(PATIENCE)
            assert not thread.is_alive()
        return outputs


class Async(asyncio.Runner):
    def _run(self, coroutine):
        return self.run(asyncio.wait_for(coroutine, PATIENCE), context=copy_context())

    def invoke(self, runnable, *args, **kwargs):
        return self._run(runnable.ainvoke(*args, **kwargs))

    def stream(self, runnable, *args, **kwargs):
        async def read():
            return [chunk async for chunk in runnable.astream(*args, **kwargs)]

        return self._run(read())

    def together(self, runnable, inputs, configs=None):
        async def gather():
            calls = map(runnable.ainvoke, inputs, configs or [None] * len(inputs))
            return await asyncio.gather(*calls, return_exceptions=True)

        return self._run(gather())
