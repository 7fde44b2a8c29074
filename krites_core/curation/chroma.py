"""An existing Chroma collection as a source of curated entries."""

from collections.abc import Mapping
from typing import Any

from krites_core.errors import ConfigError
from krites_core.types import Curated

_PAGE = 1_000


def curated_from_chroma(
    collection: Any,
    *,
    question_key: str | None = None,
    answer_key: str | None = "answer",
    where: Mapping[str, Any] | None = None,
) -> list[Curated]:
    """Read a `chromadb` collection or a LangChain `Chroma` store, for `curated=` or `sync`.

    Each key names a metadata field, and None stands for the record's document. Entries take the
    records' ids, and `where` is Chroma's filter. The collection's vectors are not used. Raises
    `ConfigError` if a record lacks either text, or there is no record.
    """
    if question_key == answer_key:
        raise ConfigError("question_key and answer_key name the same text; change one of them")
    entries: list[Curated] = []
    while True:
        page = collection.get(
            where=where, limit=_PAGE, offset=len(entries), include=["documents", "metadatas"]
        )
        for id, document, metadata in zip(
            page["ids"], page["documents"], page["metadatas"], strict=True
        ):
            texts = {None: document, **(metadata or {})}
            try:
                entries.append(Curated(_text(texts, question_key), _text(texts, answer_key), id))
            except ConfigError as error:
                raise ConfigError(f"Chroma record {id!r}: {error}") from None
        if len(page["ids"]) < _PAGE:
            break
    if not entries:
        raise ConfigError(f"the Chroma collection has no {'matching ' if where else ''}records")
    return entries


def _text(texts: Mapping[str | None, Any], key: str | None) -> Any:
    if texts.get(key) is None:
        raise ConfigError(
            f"it has no {'document' if key is None else repr(key)}, and its metadata keys are "
            f"{sorted(filter(None, texts))}; set question_key and answer_key, or filter with where"
        )
    return texts[key]
