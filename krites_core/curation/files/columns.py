"""Finding a column by the names that people give it."""

import functools
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace


@functools.lru_cache(maxsize=1024)
def fold(name: str) -> str:
    """A name without its case, accents, spaces and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name[:200]).casefold()))


@dataclass(frozen=True, slots=True)
class Column:
    """A column that a reader wants.

    role: what it is for. The first word names its command-line option.
    usual: patterns for its folded name, best first.
    given: the name that the user gave, which must then exist, or "" to do without the column.
    nested: it includes the fields below it, such as `audience.plan`.
    sole: a column that it matches can have no other role.
    loose: a pattern to try if no table has a usual name.
    """

    role: str
    usual: Sequence[str]
    given: str | None = None
    required: bool = False
    nested: bool = False
    sole: bool = False
    loose: str = ""

    def find(self, header: Sequence[str]) -> list[int]:
        """Its positions in a header. Several may be equally good."""
        if self.given == "":
            return []
        if self.given in header:
            return [at for at, name in enumerate(header) if name == self.given]
        for pattern in [re.escape(fold(self.given))] if self.given else self.usual:
            matches = re.compile(pattern).fullmatch
            names = [name.partition(".")[0] for name in header] if self.nested else header
            if found := [at for at, name in enumerate(names) if name and matches(fold(name))]:
                return found
        return []


def loosened(columns: Sequence[Column], header: Sequence[str]) -> list[Column]:
    """Gives each missing column the one name in the header that fits its `loose` pattern."""
    # A sentence is a row's text, and a name with a dot is a nested field.
    names = [name for name in header if not re.search(r"[.?？]", name)]
    fitting = {
        each.role: [name for name in names if re.fullmatch(each.loose, fold(name))]
        for each in missing(columns, header)
        if each.loose and not each.given
    }
    chosen = {role: found[0] for role, found in fitting.items() if len(found) == 1}
    if len(set(chosen.values())) < len(chosen):
        return list(columns)
    return [replace(each, given=chosen.get(each.role, each.given)) for each in columns]


def positions(columns: Sequence[Column], header: Sequence[str]) -> dict[str, list[int]]:
    """Where a header has each role."""
    sole = {each.role: each.find(header) for each in columns if each.sole}
    taken = {at for ats in sole.values() for at in ats}
    rest = ["" if at in taken else name for at, name in enumerate(header)]
    found = sole | {each.role: each.find(rest) for each in columns if not each.sole}
    return {role: ats for role, ats in found.items() if ats}


def option(role: str) -> str:
    return f"--{role.split()[0].replace('_', '-')}-column"


def missing(columns: Sequence[Column], header: Sequence[str]) -> list[Column]:
    return [each for each in columns if (each.required or each.given) and not each.find(header)]


def fit(columns: Sequence[Column], header: Sequence[str]) -> int:
    """An optional column that the user named may be in only some of a source's tables."""
    lacking = any(each.required for each in missing(columns, header))
    return 0 if lacking else sum(bool(each.find(header)) for each in columns)
