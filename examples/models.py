"""The examples' models: Claude when ANTHROPIC_API_KEY is set, else small ones that run here.

The local chat model is there to be slow and free. What it says is often wrong.
"""

import functools
import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from krites_core import Case, ClaudeJudge, Judge, Verdict

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel
    from llama_index.core.llms import LLM

CLAUDE = "claude-haiku-5-5"
LOCAL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_CLAUDE_MAX_TOKENS = 2048
_LOCAL_MAX_TOKENS = 80
_SENTENCE_END = re.compile(r"\D[.!?]$")
_PARAPHRASES = {"Do you charge for payments in other countries?": "abroad"}

# Both libraries read these on import, and would draw progress bars through the examples' output.
os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")


def has_key() -> bool:
    return bool(os.environ.get("ANTHROPIC_API_KEY"))


class StandInJudge:
    """Knows the paraphrases that the examples ask, and approves nothing else."""

    id = "stand-in"

    def judge(self, case: Case) -> Verdict:
        topic = _PARAPHRASES.get(case.question)
        fitting = (entry.id for entry in case.candidates if topic and topic in entry.question)
        return Verdict(next(fitting, None))


def judge() -> Judge:
    if has_key():
        return ClaudeJudge()
    print("No ANTHROPIC_API_KEY, so a stand-in that knows these questions is the judge.\n")
    return StandInJudge()


def langchain_model() -> "BaseChatModel":
    if has_key():
        from langchain_anthropic import ChatAnthropic

        return ChatAnthropic.model_validate({"model": CLAUDE, "max_tokens": _CLAUDE_MAX_TOKENS})

    from langchain_core.language_models import BaseChatModel
    from langchain_core.language_models.chat_models import generate_from_stream
    from langchain_core.messages import AIMessageChunk, convert_to_openai_messages
    from langchain_core.outputs import ChatGenerationChunk, ChatResult

    class LocalChat(BaseChatModel):
        model: str = LOCAL
        max_tokens: int = _LOCAL_MAX_TOKENS

        @property
        def _llm_type(self) -> str:
            return "local-chat"

        @property
        def _identifying_params(self) -> dict[str, Any]:
            return {"model": self.model, "max_tokens": self.max_tokens}

        def _generate(self, messages: Any, *args: Any, **kwargs: Any) -> ChatResult:
            return generate_from_stream(self._stream(messages))

        def _stream(self, messages: Any, *_: Any, **__: Any) -> Iterator[ChatGenerationChunk]:
            turns = convert_to_openai_messages(messages)
            for piece, ending in _reply(self.model, turns, self.max_tokens):
                chunk = AIMessageChunk(content=piece, response_metadata=ending)
                yield ChatGenerationChunk(message=chunk)

    _load(LOCAL)
    return LocalChat()


def llamaindex_llm() -> "LLM":
    if has_key():
        import anthropic
        from llama_index.llms.anthropic import Anthropic

        if not anthropic.__version__.startswith("0."):
            raise SystemExit("LlamaIndex's Claude client needs: pip install 'anthropic==0.125.*'")
        claude: LLM = Anthropic(model=CLAUDE, max_tokens=_CLAUDE_MAX_TOKENS)
        return claude

    from llama_index.core.llms import CompletionResponse, CustomLLM, LLMMetadata
    from llama_index.core.llms.callbacks import llm_completion_callback

    class LocalLLM(CustomLLM):
        model: str = LOCAL
        max_tokens: int = _LOCAL_MAX_TOKENS

        @property
        def metadata(self) -> LLMMetadata:
            return LLMMetadata(model_name=self.model, num_output=self.max_tokens)

        @llm_completion_callback()
        def complete(self, prompt: str, formatted: bool = False, **_: Any) -> CompletionResponse:
            return list(self._responses(prompt))[-1]

        @llm_completion_callback()
        def stream_complete(self, prompt: str, formatted: bool = False, **_: Any) -> Any:
            return self._responses(prompt)

        def _responses(self, prompt: str) -> Iterator[CompletionResponse]:
            text, turns = "", [{"role": "user", "content": prompt}]
            for piece, ending in _reply(self.model, turns, self.max_tokens):
                text += piece
                yield CompletionResponse(text=text, delta=piece, raw=ending)

    _load(LOCAL)
    return LocalLLM()


@functools.cache
def _load(name: str) -> tuple[Any, Any]:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    return AutoTokenizer.from_pretrained(name), model


def _reply(name: str, turns: Any, max_tokens: int) -> Iterator[tuple[str, dict[str, str]]]:
    """One greedy sentence, piece by piece. The last piece comes with the reason it ended."""
    from transformers import TextIteratorStreamer

    tokenizer, model = _load(name)
    prompt = tokenizer.apply_chat_template(
        turns, add_generation_prompt=True, return_dict=True, return_tensors="pt"
    )
    pieces = TextIteratorStreamer(tokenizer, skip_prompt=True, skip_special_tokens=True)
    start = prompt.input_ids.shape[1]

    def sentence_ended(ids: Any, scores: Any) -> bool:
        return bool(_SENTENCE_END.search(tokenizer.decode(ids[0, start:])))

    settings = {"max_new_tokens": max_tokens, "stopping_criteria": [sentence_ended]}
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(model.generate, **prompt, **settings, do_sample=False, streamer=pieces)
        # Ends the stream if the model fails, too.
        run.add_done_callback(lambda _: pieces.on_finalized_text("", stream_end=True))
        yield from ((piece, {}) for piece in pieces if piece)
    yield "", {"finish_reason": "stop" if run.result().shape[1] - start < max_tokens else "length"}
