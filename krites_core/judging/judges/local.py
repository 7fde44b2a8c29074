"""A judge that needs no key: an entailment model on this machine."""

import atexit
import threading
import weakref

import numpy as np

from krites_core.errors import AbstentionError, ConfigError, require
from krites_core.forks import ForkAware
from krites_core.types import Case, Verdict

DEFAULT_MODEL = "cross-encoder/nli-deberta-v3-small"
_MAX_TOKENS = 512
_MAX_WORDINGS = 6
_EXIT_SECONDS = 10

_loaded: "weakref.WeakSet[LocalJudge]" = weakref.WeakSet()


class LocalJudge(ForkAware):
    """Approves the nearest candidate whose question entails the asked one and is entailed by it.

    It compares questions only, and is far weaker than a language model: see docs/judges.md. The
    constructor loads the model, an NLI cross-encoder by name or folder, or raises `ConfigError`.
    Needs the `sentence-transformers` extra.
    """

    def __init__(self, model: str = DEFAULT_MODEL, *, device: str | None = None) -> None:
        library = require("sentence_transformers", extra="sentence-transformers")
        try:
            self._model = library.CrossEncoder(model, device=device)
        except Exception as error:
            raise ConfigError(f"cannot load the judge's model {model!r}: {error}") from error
        labels = {name.lower(): at for at, name in self._model.config.id2label.items()}
        if "entailment" not in labels:
            raise ConfigError(f"{model!r} has no 'entailment' label; use an NLI cross-encoder")
        self.id = f"local:{model}"
        self._entailment = labels["entailment"]
        self._window = min(self._model.tokenizer.model_max_length, _MAX_TOKENS)
        # The tokenizer changes its own truncation settings on each call.
        self._lock = threading.Lock()
        self.watch_forks()
        _loaded.add(self)

    def judge(self, case: Case) -> Verdict:
        """Blocks for one pass of the model over the whole shortlist.

        It never sets `stands_alone`: entailment does not show whether a question leans on earlier
        turns. It abstains on a system prompt, and on text that the model cannot read whole.
        """
        if case.instructions.strip():
            raise AbstentionError("a local judge cannot tell what suits a system prompt")
        with self._lock:
            wordings = [
                (candidate.id, text)
                for candidate in case.candidates
                for text in (candidate.question, *candidate.phrasings)[:_MAX_WORDINGS]
                if self._can_read(case.question, text)
            ]
            if not wordings:
                raise AbstentionError("the model cannot read all of the text")
            pairs = [(case.question, text) for _, text in wordings]
            pairs += [(text, question) for question, text in pairs]
            scores = self._model.predict(pairs, batch_size=len(pairs), show_progress_bar=False)
        entailed = np.argmax(scores, axis=1) == self._entailment
        for (curated_id, _), mutual in zip(wordings, entailed.reshape(2, -1).all(0), strict=True):
            if mutual:
                return Verdict(curated_id, "each question entails the other")
        return Verdict(None, "no candidate and the question entail each other")

    def _can_read(self, question: str, wording: str) -> bool:
        tokenizer = self._model.tokenizer
        ids = tokenizer(question, wording, truncation=True, max_length=self._window + 1).input_ids
        # A separator typed into a question would let its author write both sides of the pair.
        special = sum(token in tokenizer.all_special_ids for token in ids)
        return len(ids) <= self._window and special == tokenizer.num_special_tokens_to_add(True)

    def after_fork_in_child(self) -> None:
        self._lock = threading.Lock()


@atexit.register
def _stop_judging() -> None:
    """Waits for passes under way: a thread that is inside torch at the exit aborts the process."""
    for judge in list(_loaded):
        judge._lock.acquire(timeout=_EXIT_SECONDS)
