"""`krites users`."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import Annotated

import typer

from krites_core.cli.common import (
    DEFAULT_STORE,
    JsonOption,
    StoreOption,
    attach,
    print_json,
    say,
    table,
)
from krites_core.web.users import INVITATION_DAYS, Users, invitation_link

_HELP = """Add, list and remove the console's users.

\b
Examples:
  krites users add editor@example.com --role editor --store .krites
  krites users list
"""
commands = typer.Typer(help=_HELP, no_args_is_help=True, rich_markup_mode=None)


class RoleName(StrEnum):
    reviewer = "reviewer"
    editor = "editor"
    admin = "admin"


Name = Annotated[str, typer.Argument(metavar="NAME", show_default=False)]
Url = Annotated[str, typer.Option(metavar="ADDRESS", help="Where users open the console.")]
_URL = "http://127.0.0.1:8000"


@contextmanager
def _users(store: str) -> Iterator[Users]:
    with attach(store) as krites:
        yield Users(krites.records)


@commands.command()
def add(
    name: Name,
    role: Annotated[RoleName, typer.Option()] = RoleName.reviewer,
    url: Url = _URL,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Add a user, and print the link where they set a password.

    A reviewer gives verdicts. An editor also changes answers. An admin also manages users and
    erases tenants.
    """
    with _users(store) as users:
        _print_link(name, invitation_link(url, users.add(name, role.value)), as_json=as_json)


@commands.command()
def reset(
    name: Name, url: Url = _URL, store: StoreOption = DEFAULT_STORE, as_json: JsonOption = False
) -> None:
    """End a user's password and sessions, and print a link where they set a new one."""
    with _users(store) as users:
        _print_link(name, invitation_link(url, users.reset(name)), as_json=as_json)


@commands.command("list")
def list_(store: StoreOption = DEFAULT_STORE, as_json: JsonOption = False) -> None:
    """List the users."""
    with _users(store) as users:
        found = users.all()
    if as_json:
        print_json(
            [{"name": at.name, "role": at.role, "password": bool(at.password)} for at in found]
        )
    elif found:
        rows = [(at.name, at.role, "set" if at.password else "not set") for at in found]
        table(rows, header=("name", "role", "password"))
    else:
        say("There are no users. Add one with `krites users add NAME --role admin`.")


@commands.command()
def remove(name: Name, store: StoreOption = DEFAULT_STORE) -> None:
    """Remove a user, and end their sessions. Their verdicts and versions stay."""
    with _users(store) as users:
        users.remove(name)
    say(f"Removed {name}.")


def _print_link(name: str, link: str, *, as_json: bool) -> None:
    if as_json:
        print_json({"name": name, "link": link})
    else:
        say(f"Send {name} this link. It works once, within {INVITATION_DAYS} days:")
        say(link)
