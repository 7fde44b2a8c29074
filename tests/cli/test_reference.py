"""The reference in docs/commands.md. To renew it: `python -m tests.cli.test_reference`."""

from pathlib import Path

import typer.main

from krites_core.cli import build

PAGE = Path(__file__).parents[2] / "docs" / "commands.md"
MARK = "-->\n"
SHARED = ("--store", "--json")


def commands(group, prefix="krites"):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix} {name}")
        else:
            yield f"{prefix} {name}", command


def row(parameter):
    is_option = parameter.opts[0].startswith("-")
    name = parameter.opts[0] if is_option else parameter.name.upper()
    shown = is_option and parameter.default not in (None, False, "", (), [])
    default = f" Default: `{parameter.default}`." if shown else ""
    return f"| `{name}` | {parameter.help or ''}{default} |\n"


def section(name, command):
    text, _, examples = command.help.replace("\b\n", "").partition("Examples:\n")
    rows = "".join(row(each) for each in command.params if each.opts[0] not in SHARED)
    table = f"\n| takes | |\n|---|---|\n{rows}" if rows else ""
    lines = "".join(f"{line.strip()}\n" for line in examples.splitlines())
    return f"\n## {name}\n\n{text.strip()}\n{table}" + (f"\n```sh\n{lines}```\n" if lines else "")


def renewed():
    found = dict(commands(typer.main.get_command(build())))
    shared = "".join(row(each) for each in found["krites stats"].params if each.opts[0] in SHARED)
    opening = PAGE.read_text().partition(MARK)[0] + MARK
    sections = "".join(section(*each) for each in found.items())
    return f"{opening}\n| most commands take | |\n|---|---|\n{shared}{sections}"


def test_the_reference_is_current():
    assert PAGE.read_text() == renewed(), __doc__


if __name__ == "__main__":
    PAGE.write_text(renewed())
