"""The one reader of the YAML and JSON that users write. It keeps line numbers and bounds its work."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml
from yaml.composer import Composer
from yaml.cyaml import CParser  # type: ignore[attr-defined]
from yaml.resolver import BaseResolver

from adx_conformance.values.errors import CannotRun

T = TypeVar("T")

# Upstream's largest file has 62 kB, 4,300 values and 17 levels. Its whole contract has 22,000 values, with
# references inlined.
MAX_BYTES = 8 * 1024 * 1024
MAX_VALUES = 300_000
MAX_DEPTH = 150
_SUFFIXES = (".yaml", ".yml", ".json")

# Plain scalars follow YAML 1.2, as OpenAPI asks: `no`, `on` and dates are strings, and `1e3` is a number.
_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = re.compile(
    r"(?P<decimal>[-+]?[0-9]+)|(?P<prefixed>0x[0-9a-fA-F]+|0o[0-7]+)"
    r"|[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?"
)
_YAML_TAG = "tag:yaml.org,2002:"
# The tag of a scalar with neither quotes nor a tag.
_PLAIN = "?"
_JSON_TAGS = {_PLAIN, *(_YAML_TAG + name for name in ("str", "int", "float", "bool", "null", "map", "seq"))}
_ESCAPED_PAIR = re.compile(rb"\\\\|(\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})", re.IGNORECASE)


@dataclass
class Document:
    """A parsed file. Every key is a string, so `200:` and `"200":` are the same."""

    name: str
    value: Any = None
    # By the id of each mapping and list: the line of each key or index, and under None its own.
    lines: dict[int, dict[str | int | None, int]] = field(default_factory=dict, repr=False)

    def line(self, pointer_parts: Iterable[str | int]) -> int:
        """The line of the value at a pointer, or of its nearest ancestor that exists."""
        return self.line_under(self.value, pointer_parts)

    def line_under(self, node: Any, pointer_parts: Iterable[str | int]) -> int:
        """Like `line`, starting from a mapping or list of this document."""
        line = self.lines.get(id(node), {}).get(None, 1)
        for part in pointer_parts:
            key = int(part) if isinstance(node, list) and str(part).isdecimal() else str(part)
            if not isinstance(node, dict | list) or key not in self.lines[id(node)]:
                break
            line, node = self.lines[id(node)][key], node[key]  # type: ignore[index]
        return line

    def error(self, line: int, cause: str) -> CannotRun:
        return CannotRun(f"{self.name}:{line}: {cause}")

    def convert(self, type: type[T]) -> T:  # noqa: A002
        """The value as msgspec structs."""
        try:
            return msgspec.convert(self.value, type)
        except msgspec.ValidationError as error:
            cause, _, path = str(error).partition(" - at `$")
            parts = re.findall(r"[^.\[\]`]+", path) + re.findall(r"unknown field `(.*)`", cause)
            raise self.error(self.line(parts), str(error)) from None


def read(path: Path) -> Document:
    return parse(read_bytes(path), str(path))


def decode(path: Path, type: type[T], newest: int = 1) -> T:  # noqa: A002
    """Read a file of ours into msgspec structs, unless its format is newer than `newest`."""
    document = read(path)
    version = document.value.get("format") if isinstance(document.value, dict) else None
    if isinstance(version, int) and version > newest:
        cause = f"format {version} is newer than format {newest}; upgrade adx-conformance"
        raise document.error(document.line(["format"]), cause)
    return document.convert(type)


def files_in(folder: Path) -> list[Path]:
    return sorted(file for file in folder.iterdir() if is_document(file.name))


def is_document(name: str) -> bool:
    """Whether a file's name is that of YAML or JSON, and not of the hidden files that editors leave."""
    return name.lower().endswith(_SUFFIXES) and not name.startswith(".")


def check_size(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise CannotRun(f"{name}: larger than the limit of {MAX_BYTES >> 20} MiB")


def read_bytes(path: Path) -> bytes:
    """Read just enough of a file for `parse` to accept or refuse it."""
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise CannotRun(f"{path}: {error.strerror}") from None


def parse(data: bytes, name: str) -> Document:
    check_size(len(data), name)
    if data.removeprefix(b"\xef\xbb\xbf").lstrip().startswith((b"{", b"[")):
        # JSON is YAML, except for how it escapes characters beyond U+FFFF.
        data = _ESCAPED_PAIR.sub(_unescape_pair, data)
    document = Document(name)
    try:
        _Loader(data, document).load()
    except yaml.MarkedYAMLError as error:
        cause = str(error.problem)
        if error.context and error.context_mark:
            cause += f" ({error.context} that starts on line {error.context_mark.line + 1})"
        raise document.error(error.problem_mark.line + 1 if error.problem_mark else 1, cause) from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise document.error(line, f"{error.reason}; save the file as UTF-8 text") from None
    return document


def weight(value: Any) -> int:
    """How many values this one counts as, so that repeating a long string is bounded too."""
    return 1 + len(value) // 100 if isinstance(value, str) else 1


def _unescape_pair(match: re.Match[bytes]) -> bytes:
    return msgspec.json.decode(b'"%s"' % match[1], type=str).encode() if match[1] else match[0]


class _Loader(Composer, CParser, BaseResolver):
    """PyYAML's parser and composer, with bounds on their work. Its nodes know their lines."""

    def __init__(self, data: bytes, document: Document) -> None:
        CParser.__init__(self, data)
        Composer.__init__(self)
        BaseResolver.__init__(self)
        self.document = document
        self.depth = self.nodes = self.values = 0

    def load(self) -> None:
        if self.check_node():
            self.document.value = self.value(self.get_node(), 0)
        while self.check_node():
            start = self.peek_event()
            if self.value(self.get_node(), 0) is not None:
                raise self.error(start, "a second YAML document starts here; a file holds one")

    def error(self, node: Any, cause: str) -> CannotRun:
        return self.document.error(node.start_mark.line + 1, cause)

    def check_limits(self, node: Any, count: int, depth: int) -> None:
        if count > MAX_VALUES:
            raise self.error(node, f"more than {MAX_VALUES:,} values, with aliases expanded")
        if depth > MAX_DEPTH:
            raise self.error(node, f"nested more than {MAX_DEPTH} levels deep, with aliases expanded")

    def compose_node(self, parent: Any, index: Any) -> Any:
        event: Any = self.peek_event()
        self.nodes += 1
        self.check_limits(event, self.nodes, self.depth)
        if not isinstance(event, yaml.AliasEvent):
            # YAML lets a later anchor take the name of an earlier one.
            self.anchors.pop(event.anchor, None)
        self.depth += 1
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def resolve(self, kind: type, value: Any, implicit: Any) -> Any:
        return _PLAIN if kind is yaml.ScalarNode and implicit[0] else super().resolve(kind, value, implicit)

    def value(self, node: Any, depth: int) -> Any:
        self.values += weight(node.value)
        self.check_limits(node, self.values, depth)
        if node.tag not in _JSON_TAGS:
            raise self.error(node, f"the tag {node.tag!r} is not supported")
        if isinstance(node, yaml.ScalarNode):
            return self.scalar(node)
        if isinstance(node, yaml.MappingNode):
            return self.mapping(node, depth + 1)
        items = [self.value(item, depth + 1) for item in node.value]
        places = ((None, node), *enumerate(node.value))
        self.document.lines[id(items)] = {index: item.start_mark.line + 1 for index, item in places}
        return items

    def scalar(self, node: yaml.ScalarNode) -> Any:
        text = node.value
        if node.tag == _YAML_TAG + "str":
            return text
        if not (number := _NUMBER.fullmatch(text)):
            return _WORDS.get(text, text)
        if len(text) > 300 or not (number.lastgroup or math.isfinite(float(text))):
            raise self.error(node, "this number is too large")
        return int(text, 10 if number["decimal"] else 0) if number.lastgroup else float(text)

    def mapping(self, node: yaml.MappingNode, depth: int) -> dict[str, Any]:
        members: dict[str, Any] = {}
        lines = self.document.lines[id(members)] = {None: node.start_mark.line + 1}
        bases: list[Any] = []
        for key_node, value_node in node.value:
            if not isinstance(key := key_node.value, str):
                raise self.error(key_node, "a key must be a string")
            if key in members:
                raise self.error(key_node, f"duplicate key {key!r}, first on line {lines[key]}")
            self.values += weight(key)
            value = self.value(value_node, depth)
            if key == "<<" and key_node.tag == _PLAIN:
                bases += value if isinstance(value, list) else [value]
                if not all(isinstance(base, dict) for base in bases):
                    raise self.error(key_node, "`<<` takes a mapping or a list of mappings")
            else:
                members[key], lines[key] = value, key_node.start_mark.line + 1
        for base in bases:
            for key in [key for key in base if key not in members]:
                members[key], lines[key] = base[key], self.document.lines[id(base)][key]
        return members
