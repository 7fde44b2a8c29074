"""Turns text into a model's tokens."""

import functools

WINDOW_TOKENS = 256

_SHORT_CHARS = 200
_REMEMBERED_WORDS = 8_192


class Tokenizer:
    """The tokenizer in a tokenizer.json.

    BERT's makes no token across a space, so a short text is put together from the tokens of words
    seen before. That is several times as fast as a call into the library.
    """

    def __init__(self, path: str, window: int = WINDOW_TOKENS) -> None:
        import tokenizers

        library = self._library = tokenizers.Tokenizer.from_file(path)
        library.no_padding()
        library.enable_truncation(window)
        self.unknown: int | None = library.token_to_id("[UNK]")
        if self.unknown is None:
            self.unknown = library.token_to_id("<unk>")
        self._ends: list[int] = library.encode("").ids
        is_bert = isinstance(library.pre_tokenizer, tokenizers.pre_tokenizers.BertPreTokenizer)
        self._by_word = is_bert and len(self._ends) == 2 and window > _SHORT_CHARS + 1
        self._word = functools.lru_cache(_REMEMBERED_WORDS)(
            lambda word: tuple(library.encode(word, add_special_tokens=False).ids)
        )

    def encode(self, text: str) -> tuple[list[int], bool]:
        """The tokens that fit the window, and whether those are all."""
        # ASCII has at most one token for each character, so this fits the window.
        if self._by_word and len(text) <= _SHORT_CHARS and text.isascii():
            inner = [token for word in text.split(" ") for token in self._word(word)]
            return [self._ends[0], *inner, self._ends[1]], True
        encoding = self._library.encode(text)
        return encoding.ids, not encoding.overflowing
