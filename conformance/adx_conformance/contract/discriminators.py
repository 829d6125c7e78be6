"""Which values of a discriminator's property select which schema.

That depends on the names of components, which are gone once references are inlined. So each schema that can
be selected gets a note of its own values, under `TAG`.
"""

from pathlib import PurePosixPath

from adx_conformance.contract.model import Notes
from adx_conformance.contract.source import Node, Source

TAG = "$tag"
# Beside a reference to a parent whose discriminator has no `oneOf`: the schemas that it selects.
SUBTYPES = "$subtypes"


def tag_of(discriminator: Node, reference: str | None) -> Notes:
    """`mapped` has the values that the mapping gives a branch. Without any, its `name` selects it."""
    mapping = {value: node.expect(str) for value, node in discriminator["mapping"].members().items()}
    tag: Notes = {"property": discriminator["propertyName"].expect(str)}
    if reference is None:
        return tag
    mapped = [value for value, target in mapping.items() if target == reference]
    mapped = mapped or [value for value, target in mapping.items() if _name(target) == _name(reference)]
    return tag | ({"mapped": mapped} if mapped else {"name": _name(reference)})


def subtypes(source: Source, parent: Node) -> list[tuple[Node, Notes]]:
    """The schemas that a parent selects, each with its tag: those it maps, and those that extend it."""
    if not isinstance(parent.value, dict) or not parent.value.keys().isdisjoint(("oneOf", "anyOf")):
        return []
    if not isinstance((discriminator := parent["discriminator"]).value, dict):
        return []
    components = Node(parent.document, parent.document.value)["components"]["schemas"].members()
    found = {
        name: (node, name)
        for name, node in components.items()
        if isinstance(node.value, dict)
        for part in node["allOf"].expect(list, [])
        if isinstance(part, dict) and _name(str(part.get("$ref"))) == parent.key
    }
    for target in discriminator["mapping"].members().values():
        text = target.expect(str)
        found[_name(text)] = components.get(text) or source.follow(target), text
    return [(node, tag_of(discriminator, reference)) for _, (node, reference) in sorted(found.items())]


def _name(reference: str) -> str:
    path = PurePosixPath(reference.rpartition("#")[2])
    return path.stem if "#" not in reference and path.suffix in (".yaml", ".yml", ".json") else path.name
