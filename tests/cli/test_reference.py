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


def row(option):
    shown = option.default not in (None, False, "", (), [])
    default = f" Default: `{option.default}`." if shown else ""
    return f"| `{option.opts[0]}` | {option.help or ''}{default} |\n"


def section(name, command):
    text, _, examples = command.help.replace("\b\n", "").partition("Examples:\n")
    options = [each for each in command.params if each.opts[0].startswith("-")]
    # Only by name: the oldest Typer keeps no help for an argument.
    named = [each for each in command.params if each not in options]
    takes = [each.name.upper() if each.required else f"[{each.name.upper()}]" for each in named]
    usage = f"`{name} {' '.join(takes)}`\n\n" if takes else ""
    rows = "".join(row(each) for each in options if each.opts[0] not in SHARED)
    table = f"\n| option | |\n|---|---|\n{rows}" if rows else ""
    lines = "".join(f"{line.strip()}\n" for line in examples.splitlines())
    shown = f"\n```sh\n{lines}```\n" if lines else ""
    return f"\n## {name}\n\n{usage}{text.strip()}\n{table}{shown}"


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
