"""Runs an example as its command would, but in this process, where the frameworks are loaded."""

import io
import os
import runpy
import sys
from contextlib import redirect_stdout

import pytest


def run_example(name, *arguments, typed="", **variables):
    """What it prints."""
    with pytest.MonkeyPatch.context() as monkeypatch, redirect_stdout(io.StringIO()) as output:
        for key in [key for key in os.environ if "OPENAI" in key]:
            monkeypatch.delenv(key)
        for key, value in variables.items():
            monkeypatch.setenv(key, value)
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        runpy.run_module(f"examples.{name}", run_name="__main__")
    return output.getvalue()
