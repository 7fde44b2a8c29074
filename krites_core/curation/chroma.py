"""An existing Chroma collection as a source of curated entries."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from krites_core.curation.faq import faq_columns
from krites_core.curation.files.columns import missing
from krites_core.curation.files.reading import table_rows
from krites_core.curation.files.records import Placed, record_table
from krites_core.curation.gathering import Gatherer
from krites_core.errors import ConfigError
from krites_core.types import Curated

_PAGE = 1_000
_ID, _QUESTION, _ANSWER = "krites_id", "krites_question", "krites_answer"


def curated_from_chroma(
    collection: Any,
    *,
    question_key: str | None = None,
    answer_key: str | None = "answer",
    where: Mapping[str, Any] | None = None,
    audience_keys: Sequence[str] = (),
    ignore_keys: Sequence[str] = (),
) -> list[Curated]:
    """Read a `chromadb` collection or a LangChain `Chroma` store, for `curated=` or `sync`.

    Each key names a metadata field, and None stands for the record's document. Entries take the
    records' ids, and `where` is Chroma's filter. The other fields are read as a file's columns
    are, so a status, dates and a locale count. A field that may limit an answer's reach, such as
    `plan`, must be in `audience_keys` or `ignore_keys`. Raises `ConfigError` if it is not, if a
    record lacks either text, or if there is no record.
    """
    if question_key == answer_key:
        raise ConfigError("question_key and answer_key name the same text; change one of them")
    records = list(_records(collection, where, question_key, answer_key))
    if not records:
        raise ConfigError(f"the Chroma collection has no {'matching ' if where else ''}records")
    given = {"question": _QUESTION, "answer": _ANSWER, "id": _ID}
    columns = faq_columns(given, audience_keys, ignore_keys)
    table = record_table("", lambda: records)
    gatherer = Gatherer(None, None, for_everyone="" in [*audience_keys])
    if absent := missing(columns, table.header):
        raise ConfigError(f"no Chroma record has {absent[0].given!r}, which is in audience_keys")
    try:
        for row in table_rows("Chroma", [table], columns):
            gatherer.add(row)
        return gatherer.finish()
    except ConfigError as error:
        message = str(error).replace("--audience-column", "audience_keys with")
        message = message.replace("--ignore-column", "ignore_keys with")
        message = re.sub(r"--status-column .* as the status, ", "", message)
        raise ConfigError(message) from None


def _records(
    collection: Any, where: Any, question_key: str | None, answer_key: str | None
) -> Iterator[Placed]:
    for offset in itertools.count(step=_PAGE):
        page = collection.get(
            where=where, limit=_PAGE, offset=offset, include=["documents", "metadatas"]
        )
        for id, document, metadata in zip(
            page["ids"], page["documents"], page["metadatas"], strict=True
        ):
            fields = {None: document, **(metadata or {})}
            for key in (question_key, answer_key):
                if not isinstance(fields.get(key), str) or not fields[key].strip():
                    raise ConfigError(
                        f"Chroma record {id!r}: it has no"
                        f" {'document' if key is None else repr(key)} that is text, and its"
                        f" metadata keys are {sorted(filter(None, fields))}; set question_key and"
                        " answer_key, or filter with where"
                    )
            texts = {_ID: id, _QUESTION: fields.pop(question_key), _ANSWER: fields.pop(answer_key)}
            rest = {
                key: str(value) if isinstance(value, int | float) else value
                for key, value in fields.items()
                if key
            }
            yield f"record {id!r}", rest | texts
        if len(page["ids"]) < _PAGE:
            return
