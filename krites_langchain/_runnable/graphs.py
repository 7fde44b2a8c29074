"""Serves a hit in place of a compiled graph.

A graph of one node, with the real one's state and checkpointer, returns the answer. LangGraph then
does the rest as it would for a real run: every stream mode, and the thread's history.
"""

from typing import Any

from langchain_core.runnables import Runnable, RunnableBinding, RunnableConfig
from langgraph.channels import LastValue
from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph

from krites_core.adapter import UncacheableError
from krites_langchain._runnable.inputs import RunInput
from krites_langchain._runnable.outputs import Slot, put_together

Graph = CompiledStateGraph[Any, Any, Any, Any]

# These change how a run is reported, and not what it does.
REPORTING = ("debug", "durability", "print_mode", "stream_mode", "subgraphs", "version")
# With these, what comes back may be only part of a run.
PARTIAL = ("interrupt_after", "interrupt_before", "output_keys")

_UPDATE = "__krites_update"


class GraphReplayer:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        real = graph.builder
        builder = StateGraph(
            real.state_schema,
            real.context_schema,
            input_schema=real.input_schema,
            output_schema=real.output_schema,
        )
        builder.channels.update(real.channels)  # A thread keeps what only some nodes declare.
        # Callers pick the answer out of a stream by the name of the node that gives it.
        endings = sorted(start for start, end in real.edges if end == END)
        name = next(
            name for name in ("model", *endings, *real.branches, *real.nodes) if name in real.nodes
        )
        builder.add_node(name, _answer).add_edge(START, name)
        self._replay = builder.compile(graph.checkpointer, name=graph.name)
        self._replay.stream_mode = graph.stream_mode

    @property
    def pauses(self) -> bool:
        return bool(self.graph.interrupt_before_nodes or self.graph.interrupt_after_nodes)

    def giving(self, fields: list[Slot], asked: RunInput) -> Runnable[Any, Any]:
        """A graph that ends in this output."""
        echoed = {key for key, kind, _ in fields if kind == "echo" and key in asked.given}
        update = put_together([field for field in fields if field.key not in echoed], asked)
        for key, kind, value in fields:
            if kind == "appended" and self._merges(key) and key in asked.given:
                update[key] = value
        return RunnableBinding(bound=self._replay, config={"configurable": {_UPDATE: update}})

    def check(self, fields: list[Slot], asked: RunInput) -> None:
        """Raise unless one update can take the input to this output."""
        for key, kind, _ in fields:
            if key is None or (kind == "value" and key in asked.given and self._merges(key)):
                raise UncacheableError("the graph rewrites its input through a reducer")

    def _merges(self, key: str | None) -> bool:
        return not isinstance(self.graph.channels[key or ""], LastValue)


def _answer(state: Any, config: RunnableConfig) -> Any:
    return config["configurable"][_UPDATE]
