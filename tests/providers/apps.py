"""The ways in which an app puts Krites before a provider's model, behind one interface."""

from dataclasses import dataclass

from langchain_core.messages import ToolMessage
from langgraph.pregel._messages import StreamMessagesHandler
from llama_index.core.llms import ChatMessage
from llama_index.core.tools import FunctionTool

from krites_langchain import KritesCache, KritesRunnable
from krites_llamaindex import KritesLLM
from tests.providers.clients import LANGCHAIN, LLAMAINDEX


def stock(sku: str) -> int:
    """How many are left."""
    return 4


@dataclass
class LangChainCache:
    krites: object
    provider: str
    framework = "langchain"

    def build(self, url, **settings):
        return LANGCHAIN[self.provider](url, cache=KritesCache(self.krites), **settings)

    def ask(self, model, question, **options):
        return model.invoke(question, **options).text

    def stream(self, model, question):
        """In a graph `invoke` streams. The wrapper's `stream` covers the other way."""
        listener = StreamMessagesHandler(lambda _: None, False)
        return model.invoke(question, {"callbacks": [listener]}).text

    async def aask(self, model, question):
        return (await model.ainvoke(question)).text

    def use_tool(self, model, question, result):
        """Let the model call `stock`, send it the result, and return the call's id."""
        bound = model.bind_tools([stock])
        reply = bound.invoke(question)
        [call] = reply.tool_calls
        bound.invoke([question, reply, ToolMessage(result, tool_call_id=call["id"])])
        return call["id"]


class LangChainRunnable(LangChainCache):
    def build(self, url, **settings):
        return LANGCHAIN[self.provider](url, **settings)

    def _wrap(self, model):
        return KritesRunnable(model, self.krites, version=1)

    def ask(self, model, question, **options):
        return self._wrap(model.bind(**options) if options else model).invoke(question).text

    def stream(self, model, question):
        return "".join(chunk.text for chunk in self._wrap(model).stream(question))

    async def aask(self, model, question):
        return (await self._wrap(model).ainvoke(question)).text


@dataclass
class LlamaIndexLLM:
    krites: object
    provider: str
    framework = "llamaindex"

    def build(self, url, **settings):
        return KritesLLM(LLAMAINDEX[self.provider](url, **settings), self.krites)

    def ask(self, model, question, **options):
        return model.chat([ChatMessage(question)], **options).message.content

    def stream(self, model, question):
        return "".join(chunk.delta or "" for chunk in model.stream_chat([ChatMessage(question)]))

    async def aask(self, model, question):
        return (await model.achat([ChatMessage(question)])).message.content

    def use_tool(self, model, question, result):
        tools = [FunctionTool.from_defaults(stock)]
        reply = model.chat_with_tools(tools, question)
        [call] = model.get_tool_calls_from_response(reply)
        answer = ChatMessage(result, role="tool", additional_kwargs={"tool_call_id": call.tool_id})
        model.chat_with_tools(tools, chat_history=[ChatMessage(question), reply.message, answer])
        return call.tool_id


APPS = {"cache": LangChainCache, "runnable": LangChainRunnable, "llamaindex": LlamaIndexLLM}
