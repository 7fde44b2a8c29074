"""The table of routes in docs/http.md. To renew it: `python -m tests.web.test_reference`."""

import re
from pathlib import Path

from krites_core.web.access import Hosts, Role, Tokens, role_needed
from krites_core.web.app import create_app

PAGE = Path(__file__).parents[2] / "docs" / "http.md"
HEADER = "| route | token | takes | does |\n|---|---|---|---|\n"
TOKENS = {Role.ANYONE: "none", Role.APP: "API", Role.ADMIN: "admin"}


def inputs(route, schemas):
    query = (at for at in route.get("parameters", ()) if at["in"] == "query")
    found = {f"?{at['name']}": at["required"] for at in query}
    if body := route.get("requestBody"):
        shape = schemas[body["content"]["application/json"]["schema"]["$ref"].rpartition("/")[2]]
        found |= {name: name in shape.get("required", ()) for name in shape["properties"]}
    return ", ".join(f"**`{at}`**" if required else f"`{at}`" for at, required in found.items())


def renewed():
    described = create_app(None, Tokens("admin"), Hosts(), {}).openapi()
    rows = [
        f"| `{method.upper()} {path}` | {TOKENS[role_needed(path)]}"
        f" | {inputs(route, described['components']['schemas'])} | {route['description']} |\n"
        for path, methods in described["paths"].items()
        for method, route in methods.items()
    ]
    table = re.escape(HEADER) + r"(?:\|.*\n)*"
    page, count = re.subn(table, lambda _: HEADER + "".join(rows), PAGE.read_text())
    assert count == 1
    return page


def test_the_table_of_routes_is_current():
    assert PAGE.read_text() == renewed(), __doc__


if __name__ == "__main__":
    PAGE.write_text(renewed())
