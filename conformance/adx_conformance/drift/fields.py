"""The fields of an object: which of them a schema speaks of, and the edits that add and remove one."""

from adx_conformance.contract.model import Schema
from adx_conformance.contract.schemas import IN_PLACE, subschemas
from adx_conformance.drift import proofs
from adx_conformance.drift.edits import Edit, Spot
from adx_conformance.drift.keywords import brief
from adx_conformance.drift.meaning import ANYTHING, HIDDEN, Meaning, Part
from adx_conformance.drift.proofs import Values
from adx_conformance.drift.rules import Effect


def schema_of(schema: Schema, name: str) -> Part:
    """What an object asks of a field, apart from its patterns."""
    other = ANYTHING if _by_pattern(schema, name) else schema.get("additionalProperties", ANYTHING)
    part: Part = schema.get("properties", {}).get(name, other)
    return part


def is_declared(schema: Schema, name: str) -> bool:
    return schema.get("properties", {}).get(name, False) is not False


def is_unknown(schema: Schema, name: str, spoken: frozenset[str]) -> bool:
    """A map says what each of its keys holds, so it knows them all."""
    other = schema.get("additionalProperties", ANYTHING)
    return name not in spoken and not _by_pattern(schema, name) and not proofs.constraints(other)


def added(new: Values, old: Schema, name: str, spot: Spot) -> Edit:
    fields, shown, effect, required = _declared(new, old, name)
    rule = "required-field-added" if required else "field-added"
    return Edit(rule, spot, (None, fields), name, new=shown, found_effect=effect)


def removed(old: Values, new: Schema, name: str, spot: Spot) -> Edit:
    fields, shown, effect, _ = _declared(old, new, name)
    if name not in new.get(HIDDEN, ()):
        return Edit("field-removed", spot, (fields, new), "properties", shown, found_effect=effect.reversed())
    rule = "now-write-only" if spot.side == "response" else "now-read-only"
    return Edit(rule, spot, (fields, new["properties"]), name, shown, found_effect=effect.reversed())


def own_names(schema: Schema) -> frozenset[str]:
    dependent = schema.get("dependentRequired", {})
    listed = [*schema.get("properties", ()), *schema.get("required", ()), *schema.get("dependentSchemas", ())]
    return frozenset(listed).union(dependent, *dependent.values())


def names(meaning: Meaning, schema: Schema) -> frozenset[str]:
    """The fields that a schema speaks of, in its branches and conditions too."""
    found: set[str] = set()
    seen, waiting = set(), [schema]
    while waiting:
        found |= own_names(part := waiting.pop())
        for each in map(meaning.resolve, subschemas({key: part[key] for key in IN_PLACE & part.keys()})):
            if each and id(each) not in seen:
                seen.add(id(each))
                waiting.append(each)
    return frozenset(found)


def _declared(having: Values, lacking: Schema, name: str) -> tuple[Schema, str, Effect, bool]:
    """The fields that it is among, its summary, the effect of adding it, and whether it is required."""
    schema = having.schema or {}
    field, required = schema["properties"][name], name in schema.get("required", ())
    is_closed = lacking.get("additionalProperties") is False
    effect = Effect.WIDENS if is_closed else Effect.NONE
    if required or (proofs.constraints(field) and not is_closed):
        effect |= Effect.NARROWS
    return schema["properties"], brief(having.meaning.resolve(field)), effect, required


def _by_pattern(schema: Schema, name: str) -> bool:
    return any(proofs.matches(pattern, name) for pattern in schema.get("patternProperties", ()))
