"""A real shop's messages, in order, with the verdicts that a language model gave on them.

DATA/shop holds the mattress shop of HINT3 (Arora et al. 2020): faq.csv, messages.csv with the
authors' `label` and a model-labelled `verdict`, and drafts.csv with model-written phrasings.
Each row of the table is a `Setting`. The policy is the default, but for the judge's rate limit,
since the messages are sent one straight after another.
"""

import csv
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import datasets
from benchmarks.shop_apps import App
from krites_core import Case, Curated, Embedder, Krites, Policy, Verdict, read_faq
from krites_core.curation.logs import LoggedQuestion
from krites_core.text import normalise

Ask = Callable[[str], str | None]
"""Sends one message, and returns the id of the curated answer that its sender got."""


class Message(NamedTuple):
    """`label` is the authors' entry, and `verdict` the one that the language model approved."""

    text: str
    label: str | None
    verdict: str | None


class Shop(NamedTuple):
    curated: Sequence[Curated]
    messages: Sequence[Message]
    drafts: Mapping[str, Sequence[str]]
    embedder: Embedder


def load(data: Path, cache: Path) -> Shop:
    def rows(name: str) -> list[dict[str, str]]:
        with (data / "shop" / name).open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))

    curated, drafts = list(read_faq(data / "shop/faq.csv")), defaultdict(list)
    messages = [
        Message(row["text"], row["label"] or None, row["verdict"] or None)
        for row in rows("messages.csv")
    ]
    for row in rows("drafts.csv"):
        drafts[row["id"]].append(row["draft"])
    texts = [message.text for message in messages]
    texts += [at for e in curated for at in (e.question, *e.phrasings, *drafts[e.id])]
    embedder = datasets.embedded("shop", map(LoggedQuestion, texts), cache)
    return Shop(curated, messages, drafts, embedder)


class RecordedJudge:
    """Approves a message's recorded verdict if that is among the candidates, and otherwise none."""

    id = "recorded"

    def __init__(self, shop: Shop) -> None:
        self._verdicts = {normalise(message.text): message.verdict for message in shop.messages}

    def judge(self, case: Case) -> Verdict:
        recorded = self._verdicts.get(case.question)
        return Verdict(next((at.id for at in case.candidates if at.id == recorded), None))


class DraftingJudge(RecordedJudge):
    """Also gives each entry its recorded drafts."""

    def __init__(self, shop: Shop) -> None:
        super().__init__(shop)
        self._drafts = shop.drafts

    def draft(self, entry: Curated, count: int) -> list[str]:
        return list(self._drafts[entry.id])


def directly(krites: Krites) -> Ask:
    def ask(text: str) -> str | None:
        if (hit := krites.lookup(text)) is None:
            krites.update(text, "The model's answer.")
        return hit.curated_id if hit else None

    return ask


@dataclass(frozen=True)
class Setting:
    """One way to run the shop.

    app: builds the app around the cache. A model in it that calls `krites.drain` before it answers
        is slower than the judge on any machine.
    policy: what differs from the default.
    one_wording: each entry has its question alone.
    """

    app: Callable[[Krites], Ask] = directly
    judge: Callable[[Shop], RecordedJudge] | None = RecordedJudge
    policy: Mapping[str, Any] = field(default_factory=dict)
    one_wording: bool = False


_WAIT = {"first_ask": "wait", "wait_seconds": 60}
_WAYS: dict[str, Any] = {"whole replies": "invoke", "streams": "stream"}


def behind(app: App) -> Setting:
    return Setting(app=app, judge=lambda shop: app.timed(RecordedJudge(shop)))


SETTINGS = {
    "no judge": Setting(judge=None),
    "no judge, one wording": Setting(judge=None, one_wording=True),
    "one wording, drafts, no verdicts": Setting(
        judge=DraftingJudge, policy={"queue_capacity": 0}, one_wording=True
    ),
    "one wording, drafts, wait": Setting(judge=DraftingJudge, policy=_WAIT, one_wording=True),
    "background": Setting(policy={"first_ask": "background"}),
    "wait": Setting(policy=_WAIT),
    "behind the middleware": behind(App("middleware")),
    "behind the one line": behind(App("invoke")),
    **{
        f"{name}, judge {seconds} s": behind(App(way, seconds))
        for name, way in _WAYS.items()
        for seconds in (0.3, 0.6, 1, 2)
    },
}


def play(shop: Shop, setting: Setting) -> tuple[list[str | None], int]:
    """What each message got, and the number of judge calls."""
    curated = [replace(at, phrasings=()) if setting.one_wording else at for at in shop.curated]
    with Krites(
        ":memory:",
        curated=curated,
        judge=setting.judge(shop) if setting.judge else None,
        embedder=shop.embedder,
        policy=Policy(judge_calls_per_second=None, **setting.policy),
        timeout_seconds=60,
    ) as krites:
        ask, served = setting.app(krites), []
        for message in shop.messages:
            krites.drain(60)
            served.append(ask(message.text))
        krites.drain(60)
        stats = krites.stats()
    if stats.faults:
        raise SystemExit(f"the run is void, as the cache had faults: {dict(stats.faults)}")
    return served, sum(stats.judge_calls.values())


def row(messages: Sequence[Message], served: Sequence[str | None], calls: int) -> list[str]:
    def share(flags: Sequence[object], digits: int = 1) -> str:
        return f"{sum(map(bool, flags)) / len(flags):.{digits}%}"

    pairs = list(zip(messages, served, strict=True))
    return [
        str(sum(got is not None for got in served)),
        share([got == message.label for message, got in pairs if message.label]),
        share([got == message.verdict for message, got in pairs if message.verdict]),
        share([got not in (None, message.label) for message, got in pairs], 2),
        share([got not in (None, message.label, message.verdict) for message, got in pairs], 2),
        str(calls),
    ]


def main() -> None:
    parser = datasets.parser(__doc__)
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, default=SETTINGS)
    given = parser.parse_args()
    shop = load(given.data, given.cache)
    print(f"{len(shop.messages)} messages, {len(shop.curated)} entries; verdicts: model-labelled")
    print(
        "setting | served | recall by the labels | approvals that reach their asker"
        " | wrong by the labels | wrong by labels and judge | judge calls"
    )
    for name in given.settings:
        cells = row(shop.messages, *play(shop, SETTINGS[name]))
        print(" | ".join([name, *cells]), flush=True)


if __name__ == "__main__":
    main()
