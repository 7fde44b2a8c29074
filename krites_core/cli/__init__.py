"""The `krites` command.

Exit codes: 0 done, 1 failed, 2 bad usage, 130 interrupted.
"""

import inspect
import io
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr

import typer

from krites_core import KritesError
from krites_core.cli import (
    asking,
    entries,
    evaluate,
    figures,
    judging,
    proposals,
    review,
    serve,
    upkeep,
    users,
)
from krites_core.cli.addresses import hiding_addresses, refusing_addresses_as_files
from krites_core.cli.common import note

_COMMANDS: list[Callable[..., None]] = [
    entries.import_,
    entries.export,
    proposals.mine,
    proposals.expand,
    entries.versions,
    entries.restore,
    asking.ask,
    asking.check,
    review.review,
    judging.teach,
    figures.stats,
    figures.report,
    evaluate.replay,
    evaluate.calibrate,
    judging.judge_check,
    judging.worker,
    serve.serve,
    upkeep.forget,
    upkeep.backup,
    upkeep.copy,
]


def build() -> typer.Typer:
    app = typer.Typer(
        help="Fill, inspect and run a Krites semantic cache. `krites COMMAND --help` has examples.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for command in _COMMANDS:
        # \b keeps the lines of a paragraph as they are written.
        text = inspect.cleandoc(command.__doc__ or "").replace("\nExamples:", "\n\b\nExamples:")
        app.command(command.__name__.rstrip("_").replace("_", "-"), help=text)(
            refusing_addresses_as_files(command)
        )
    app.add_typer(users.commands, name="users")
    return app


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line, and exit."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A question in another script must not end the command on a terminal that lacks it.
        sys.stdout.reconfigure(errors="backslashreplace")
    given = sys.argv[1:] if arguments is None else arguments
    with redirect_stderr(hiding_addresses(sys.stderr, given)):
        try:
            build()(given, prog_name="krites")
        except (KritesError, ImportError) as error:
            note(f"krites: {error}")
            sys.exit(1)
        except OSError as error:
            cause = error.strerror or error
            note(f"krites: {error.filename}: {cause}" if error.filename else f"krites: {cause}")
            sys.exit(1)
