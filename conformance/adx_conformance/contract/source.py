"""Reading inside a contract's files: values that know their place, references, and prose."""

import hashlib
import json
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

from adx_conformance.contract.model import Notes, Origins, Place
from adx_conformance.values.documents import MAX_VALUES, Document, weight
from adx_conformance.values.errors import CannotRun

T = TypeVar("T")
# Opens the file at a path relative to another file, if the contract has it.
Beside = Callable[[Document, str], Document | None]

PROSE = frozenset({"description", "summary", "title", "$comment"})
PROSE_PREFIX = "prose:"
EXAMPLES = frozenset({"example", "examples"})

_KINDS: dict[type, str] = {dict: "a mapping", list: "a list", str: "a string", bool: "true or false"}

canonical = json.JSONEncoder(sort_keys=True, ensure_ascii=False).encode


@dataclass(frozen=True, slots=True)
class Node:
    """A value in a document. A key that is absent gives a node whose value is None."""

    document: Document
    value: Any
    line: int = 1
    key: str | int = "the file"

    def __getitem__(self, key: str | int) -> "Node":
        members = self.value if isinstance(key, int) else self.expect(dict, {})
        if isinstance(key, str) and key not in members:
            return Node(self.document, None, self.line, key)
        return Node(self.document, members[key], self.document.lines[id(members)][key], key)

    def __iter__(self) -> Iterator["Node"]:
        return (self[index] for index in range(len(self.expect(list, []))))

    def members(self) -> dict[str, "Node"]:
        return {key: self[key] for key in sorted(self.expect(dict, {}))}

    def expect(self, kind: type[T], default: T | None = None) -> T:
        value = default if self.value is None else self.value
        if not isinstance(value, kind):
            name = f"item {self.key + 1}" if isinstance(self.key, int) else repr(self.key)
            raise self.error(f"{name} is missing" if value is None else f"{name} must be {_KINDS[kind]}")
        return value

    def error(self, cause: str) -> CannotRun:
        return self.document.error(self.line, cause)

    @property
    def place(self) -> Place:
        return Place(self.document.name, self.line)


class Source:
    """The files of one contract, and the references among them."""

    def __init__(self, documents: Sequence[Document], beside: Beside) -> None:
        self.beside = beside
        # Files that were named one by one, such as URLs, find each other by name wherever they are.
        self.by_name = {file_name(document.name): document for document in documents}
        self.referenced: set[str] = set()
        self.origins = Origins()
        self.inlined = 0

    def spend(self, node: Node, count: int = 0) -> None:
        self.inlined += count or weight(node.key) + weight(node.value) - 1
        if self.inlined > MAX_VALUES:
            raise node.error(f"more than {MAX_VALUES:,} values, with references inlined")

    def follow(self, reference: Node) -> Node:
        text = reference.expect(str)
        file, _, pointer = text.partition("#")
        document: Document | None = reference.document
        if file := unquote(file):
            document = self.beside(reference.document, file) or self.by_name.get(file.removeprefix("./"))
        if document is None:
            cause = "leads outside the contract's folder, or to no YAML or JSON file in it"
            raise reference.error(f"the reference {text!r} {cause}")
        self.referenced.add(document.name)
        node = Node(document, document.value)
        first, *parts = unquote(pointer).split("/")
        for part in parts:
            if isinstance(node.value, list):
                node = next((item for item in node if str(item.key) == part), Node(document, None))
            elif isinstance(node.value, dict):
                node = node[part.replace("~1", "/").replace("~0", "~")]
            else:
                node = Node(document, None)
        if first or node.value is None:
            raise reference.error(f"the reference {text!r} leads nowhere")
        return node

    def resolve(self, node: Node) -> "Members":
        """The members of an OpenAPI object. Those beside a `$ref` win over those behind it."""
        members: dict[str, Node] = {}
        seen = set()
        while True:
            node.expect(dict)
            for member in (written := node.members()).values():
                self.spend(member)
            members = written | members
            if (reference := members.pop("$ref", None)) is None:
                return Members(node, members)
            if id(node.value) in seen:
                raise reference.error("this reference leads back to itself")
            seen.add(id(node.value))
            node = self.follow(reference)

    def prose(self, text: str) -> str:
        return digest(text, self.origins.prose)

    def notes(self, members: "Members", known: Collection[str] = ()) -> Notes:
        """Keep what the model has no field for, and record where each member is."""
        notes: Notes = {}
        places = self.origins.places(notes)
        places[None] = members.node.place
        for key, node in sorted(members.items()):
            self.spend(node)
            name = self._wordless(key)
            places[name] = node.place
            if key in known or key in EXAMPLES:
                continue
            if key not in PROSE:
                notes[name] = self.scrubbed(node)
            elif node.value not in (None, ""):
                notes[name] = self.prose(str(node.value))
        return notes

    def scrubbed(self, node: Node) -> Any:
        """A value of unknown meaning, with a digest for anything in it that could be a sentence."""
        self.spend(node)
        if isinstance(node.value, dict):
            return self.notes(Members(node, node.members()))
        if isinstance(node.value, list):
            return [self.scrubbed(item) for item in node]
        return self._wordless(node.value) if isinstance(node.value, str) else node.value

    def _wordless(self, text: str) -> str:
        return self.prose(text) if len(text.split(maxsplit=1)) > 1 else text


class Members(dict[str, Node]):
    """The members of a mapping, which may come from both sides of a reference."""

    def __init__(self, node: Node, members: dict[str, Node]) -> None:
        super().__init__(members)
        self.node = node

    def __missing__(self, key: str) -> Node:
        return Node(self.node.document, None, self.node.line, key)


def digest(text: str, prose: dict[str, str]) -> str:
    """Stand in for prose, and note the words in `prose`. Wrapping and indentation do not count."""
    text = " ".join(text.split())
    name = PROSE_PREFIX + hashlib.sha256(text.encode()).hexdigest()[:12]
    prose[name] = text
    return name


def file_name(path_or_url: str) -> str:
    return PurePosixPath(urlsplit(path_or_url).path if "://" in path_or_url else path_or_url).name
