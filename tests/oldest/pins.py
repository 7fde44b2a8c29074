"""Prints a pin to the lowest version that pyproject.toml allows of every direct dependency."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads(Path(__file__).parents[2].joinpath("pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
for requirement in project["dependencies"] + [
    at for name in extras.keys() - {"all"} for at in extras[name]
]:
    bounded = re.match(r"([\w-]+)(?:\[.*\])?>=([\w.]+)", requirement)
    assert bounded, f"{requirement} has no lower bound"
    print("==".join(bounded.groups()))
