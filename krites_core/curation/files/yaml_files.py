"""YAML, with every value read as text: `no`, `007` and `12:30` stay as they were written."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from yaml.composer import Composer

from krites_core.curation.files.records import check_size, unique
from krites_core.curation.files.table import FileFault, Unreadable

_TAG = "tag:yaml.org,2002:"
_TEXT_TAGS = {"str", "int", "float", "bool", "timestamp", "null", "merge", "value", "yaml"}
# YAML takes all from the # for a comment in "Press #1", and in "Call us and press # for help".
_CUT_SHORT = re.compile(r" #[^\s#]|\n +#\d|(?P<prose>(?<=\w) #(?: [a-z]|$))", re.MULTILINE)


# libyaml's own composer ends the process on deep nesting, so Python's comes first.
class _Loader(Composer, yaml.CSafeLoader):
    def __init__(self, text: str) -> None:
        yaml.CSafeLoader.__init__(self, text)
        self.text, self.anchors = text, {}

    def construct_document(self, node: yaml.Node) -> Any:
        check_size(node, _inside)
        return super().construct_document(node)

    def compose_scalar_node(self, anchor: Any) -> yaml.ScalarNode:
        node = super().compose_scalar_node(anchor)
        # Its places in the file would take most of the memory, and are needed only here.
        node.value, node.start_mark, node.end_mark = self._text_of(node), None, None
        return node

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        node.value = [(_key(key), value) for key, value in node.value]
        unique([(key.value, None) for key, _ in node.value])
        return node

    def _text_of(self, node: Any) -> str | Unreadable:
        line = node.start_mark.line + 1
        if node.tag.removeprefix(_TAG) not in _TEXT_TAGS:
            return Unreadable(f"has a YAML tag on line {line}; write the text itself, in quotes")
        cut = not node.style and _CUT_SHORT.match(self.text, node.end_mark.index)
        if cut and (" " in node.value or not cut["prose"]):
            return Unreadable(f"is cut short by # on line {line}; put the text in quotes")
        return str(node.value)

    def construct_plain(self, node: Any) -> Any:
        if isinstance(node, yaml.ScalarNode):
            return None if node.tag == _TAG + "null" and isinstance(node.value, str) else node.value
        is_map = isinstance(node, yaml.MappingNode)
        return self.construct_mapping(node) if is_map else self.construct_sequence(node)


# No tag chooses a constructor, so none can make anything but text, lists and maps.
_Loader.yaml_constructors = {None: _Loader.construct_plain}


def _key(node: yaml.Node) -> yaml.Node:
    name = node.value if isinstance(node.value, str) else "?"
    return yaml.ScalarNode(node.tag if name == "<<" else _TAG + "str", name)


def _inside(node: Any) -> Iterable[Any] | None:
    if isinstance(node, yaml.MappingNode):
        return [value for _, value in node.value]
    return node.value if isinstance(node, yaml.SequenceNode) else None


def parse_yaml(text: str) -> list[Any]:
    """The documents in some YAML."""
    try:
        documents = yaml.load_all(text, _Loader)
        return [each for each in documents if each is not None]
    except yaml.MarkedYAMLError as error:
        place = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise FileFault(
            f"it is not valid YAML{place}: {error.problem}. Check the indentation, and quote text"
            " that holds a colon or starts with *"
        ) from None
    except yaml.reader.ReaderError as error:
        raise FileFault(f"it is not valid YAML: {error.reason}") from None


class _Dumper(yaml.CSafeDumper):
    def represent_text(self, text: str) -> Any:
        # Only escapes keep YAML's other line breaks as they are.
        style = '"' if re.search("[\x85\u2028\u2029]", text) else "|" if "\n" in text else None
        return self.represent_scalar(_TAG + "str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def write_yaml(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    with path.open("w", encoding="utf-8") as file:
        yaml.dump(rows, file, _Dumper, allow_unicode=True, sort_keys=False, width=100)
