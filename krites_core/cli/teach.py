"""`krites teach`."""

from pathlib import Path
from typing import Annotated

import typer

from krites_core import read_log
from krites_core.cli.common import (
    DEFAULT_STORE,
    AudienceOption,
    EmbedderOption,
    EncodingOption,
    JsonOption,
    SheetOption,
    StoreOption,
    attach,
    audience_of,
    note,
    print_json,
    progress,
    say,
)
from krites_core.cli.judges import JudgeOption, load_judge


def teach(
    log: Annotated[Path, typer.Argument(metavar="LOG", help="Past questions, in any log format.")],
    store: StoreOption = DEFAULT_STORE,
    judge: JudgeOption = "auto",
    max_calls: Annotated[
        int, typer.Option(min=0, metavar="N", help="The budget: at most N judge calls.")
    ] = 1_000,
    tenant: Annotated[str, typer.Option(help="Teach as this tenant.")] = "",
    audience: AudienceOption = None,
    question_column: Annotated[str | None, typer.Option(metavar="NAME")] = None,
    sheet: SheetOption = None,
    encoding: EncodingOption = None,
    embedder: EmbedderOption = None,
    as_json: JsonOption = False,
) -> None:
    """Learn from past questions before launch.

    The judge decides the questions that teach most. Each verdict is saved as it comes, so after a
    stop the same command goes on from there.

    Examples:
      krites teach chats.csv
      krites teach chats.jsonl --judge ollama:llama3.2 --max-calls 300
    """
    questions = read_log(log, question_column=question_column, sheet=sheet, encoding=encoding)
    chosen = load_judge(judge)
    with attach(store, embedder) as krites:
        budget = f"at most {max_calls:,} calls to {chosen.id}"
        note(f"Teaching from {len(questions):,} questions, with {budget}.")
        with progress("Teaching") as advance:
            lesson = krites.teach(
                questions,
                max_calls=max_calls,
                tenant=tenant,
                audience=audience_of(audience),
                judge=chosen,
                progress=advance,
            )
    if as_json:
        print_json(lesson)
    else:
        read = f"{lesson.read:,} of {lesson.questions:,} distinct questions"
        say(f"Read {read}; {lesson.known:,} were known already.")
        verdicts = f"{lesson.approved:,} approved, {lesson.rejected:,} rejected"
        say(f"{lesson.judge_calls:,} judge calls: {verdicts}.")
        if lesson.stopped:
            say(f"Stopped early: {lesson.stopped}. Run it again to go on.")
    if lesson.failed:
        raise typer.Exit(1)
