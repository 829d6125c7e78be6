"""What differs in requests and responses: parameters, bodies, media types, statuses, headers."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase

from adx_conformance.contract.discriminators import TAG
from adx_conformance.contract.model import Body, Notes, Operation, Origins, Parameter, Response, Schema
from adx_conformance.contract.openapi import DEFAULT_STYLES, media_type
from adx_conformance.contract.source import canonical
from adx_conformance.drift import keywords
from adx_conformance.drift.access import VARIABLE
from adx_conformance.drift.edits import (
    NOTHING,
    Edit,
    Spot,
    aligned,
    named,
    note_edits,
    requirement_edits,
    same,
)
from adx_conformance.drift.meaning import ANYTHING, Meaning, allowed_types, is_note, union_of
from adx_conformance.drift.proofs import Values
from adx_conformance.drift.schemas import schema_edits

REQUEST, RESPONSE = Spot("request"), Spot("response")
_STYLE = ("style", "explode", "mediaType")
_ALLOWANCES = ("allowEmptyValue", "allowReserved")
_FORMS = ("application/x-www-form-urlencoded", "multipart/form-data")


class Messages:
    """Compares two versions of one operation. `prose` has the words behind the digests of both."""

    def __init__(
        self, old: Operation, new: Operation, origins: tuple[Origins, Origins], prose: dict[str, str]
    ) -> None:
        self._old, self._new, self._origins, self._prose = old, new, origins, prose
        self._holders = old.notes, new.notes
        self._is_30 = [str(side.document.get("openapi")).startswith("3.0") for side in (old, new)]

    def parameter_edits(self) -> Iterator[Edit]:
        old, new = _by_key(self._old), _by_key(self._new)
        for _, before, after in aligned(self._unpacked(old, new), self._unpacked(new, old)):
            if before and after:
                spot = REQUEST.about(f"{after.location} {after.name}")
                yield from requirement_edits(
                    before.required, after.required, spot, (before.notes, after.notes)
                )
                yield from self._value_edits(before, after, spot)
            elif after:
                rule = "required-parameter-added" if after.required else "parameter-added"
                spot = REQUEST.about(f"{after.location} {after.name}")
                yield Edit(rule, spot, (None, after.notes), None, new=after.name)
            elif before:
                spot = REQUEST.about(f"{before.location} {before.name}")
                yield Edit("parameter-removed", spot, self._holders, "parameters", old=before.name)

    def body_edits(self) -> Iterator[Edit]:
        old, new = self._old.body, self._new.body
        if old and new:
            yield from requirement_edits(
                old.required, new.required, REQUEST.about("body"), (old.notes, new.notes)
            )
            yield from self._content_edits(old, new, REQUEST)
        elif new:
            rule = "required-body-added" if new.required else "body-added"
            yield Edit(rule, REQUEST, self._holders, "requestBody", new=", ".join(new.content))
        elif old:
            yield Edit("body-removed", REQUEST, self._holders, "requestBody", old=", ".join(old.content))

    def response_edits(self) -> Iterator[Edit]:
        old, new = self._old.responses, self._new.responses
        for status, before, after in aligned(old, new):
            spot, span = RESPONSE.about(status), status[0] + "XX"
            if before and after:
                yield from self._answer_edits(before, after, spot)
                continue
            # A client that was ready for a range is ready for each status in it.
            is_within = (
                span in old if after else any(span == other[0] + "XX" for other in new if status == span)
            )
            kind = "success-status" if status < "4" and not is_within else "status"
            if after:
                yield Edit(f"{kind}-added", spot, (None, after.notes), "status", new=status)
            else:
                yield Edit(f"{kind}-removed", spot, self._holders, "responses", old=status)
            # On the side that lacks it, a range or the default says what this status brings.
            before, after = (
                side.get(status) or side.get(span) or (side.get("default") if status >= "4" else None)
                for side in (old, new)
            )
            if before and after:
                edits = self._answer_edits(before, after, spot)
                yield from (edit for edit in edits if edit.scene and edit.impact == "breaking")

    def _sides(self, old: Schema, new: Schema, spot: Spot) -> tuple[Values, Values] | None:
        """What both schemas mean in this direction, unless that is plainly the same."""
        if same(old, new) and self._is_30[0] == self._is_30[1]:
            return None
        hidden = "writeOnly" if spot.side == "response" else "readOnly"
        # An older lock has a discriminator's mapping, but not what it selects.
        tags = all(
            f'"{TAG}"' in text or '"propertyName": "' not in text for text in map(canonical, (old, new))
        )
        before, after = (
            Meaning(schema, hidden, origins, self._prose, nullable=is_30, tags=tags)
            for schema, origins, is_30 in zip((old, new), self._origins, self._is_30, strict=True)
        )
        return Values(before, before.root), Values(after, after.root)

    def _unpacked(self, ours: dict[str, Parameter], theirs: dict[str, Parameter]) -> dict[str, Parameter]:
        """An exploded object in the query travels as its fields, which the other side may list one by one."""
        unpacked = {}
        for key, each in ours.items():
            fields = each.schema.get("properties") if _wire(each, "object") == "fields" else None
            if key in theirs or not fields or not any(f"{each.location} {name}" in theirs for name in fields):
                unpacked[key] = each
                continue
            for name, schema in fields.items():
                required = each.required and name in each.schema.get("required", ())
                whole = {"allOf": [schema], "$defs": each.schema.get("$defs", {})}
                field = Parameter(name=name, location=each.location, required=required, schema=whole)
                unpacked[field.key] = field
        return unpacked

    def _value_edits(self, old: Parameter, new: Parameter, spot: Spot) -> Iterator[Edit]:
        """For a parameter or a header."""
        yield from note_edits(old.notes, new.notes, spot, without=_STYLE + _ALLOWANCES)
        yield from _style_edits(old, new, spot)
        if not (sides := self._sides(old.schema, new.schema, spot)):
            return
        as_text = "mediaType" not in new.notes
        into_list = (_shapes(old.schema), _shapes(new.schema)) == ({"scalar"}, {"array"})
        if as_text and into_list and spot.side == "request":
            yield from _into_list(*sides, spot)
        else:
            yield from schema_edits(*sides, spot, as_text=as_text)

    def _content_edits(self, old: Body | Response, new: Body | Response, spot: Spot) -> Iterator[Edit]:
        holders = old.notes, new.notes
        before, after = (
            {media_type(name): schema for name, schema in side.content.items()} for side in (old, new)
        )
        # The sender's types must be among those that the receiver takes.
        sent, taken = (after, before) if spot.side == "response" else (before, after)
        pairs = {name: _covering(name, taken) for name in sent}
        kept = set(pairs.values()) if sent is after else {name for name in sent if pairs[name]}
        for name in sorted(before.keys() - kept):
            yield Edit("media-type-removed", spot, holders, "content", old=name)
        for name in sorted(after.keys() - before.keys()):
            yield Edit("media-type-added", spot, holders, name, new=name)
        for name, cover in sorted(pairs.items()):
            first, second = (cover, name) if sent is after else (name, cover)
            if first and second and (sides := self._sides(before[first], after[second], spot)):
                yield from schema_edits(
                    *sides, spot if "json" in name else spot.about(name), as_text=name in _FORMS
                )
        apart = {key for key in (*old.notes, *new.notes) if key.startswith("header ")}
        apart |= {
            name for name in (*old.content, *new.content) if (name in old.content) != (name in new.content)
        }
        yield from note_edits(*holders, spot, without=apart)

    def _answer_edits(self, old: Response, new: Response, spot: Spot) -> Iterator[Edit]:
        holders = old.notes, new.notes
        yield from self._content_edits(old, new, spot)
        for name, before, after in aligned(_headers(old), _headers(new)):
            header = spot.about(f"header {name}")
            if before and after:
                yield from self._value_edits(before, after, header)
                for edit in requirement_edits(before.required, after.required, header, holders):
                    yield replace(edit, key=name)
            elif after:
                yield Edit("header-added", header, holders, name, new=name)
            else:
                yield Edit("header-removed", header, holders, "headers", old=name)


def _by_key(operation: Operation) -> dict[str, Parameter]:
    # Only its position in the path travels, not its name.
    positions = {name: f"path {at}" for at, name in enumerate(VARIABLE.findall(operation.path))}
    return {
        positions.get(each.name, each.key) if each.location == "path" else each.key: each
        for each in operation.parameters
    }


def _headers(response: Response) -> dict[str, Parameter]:
    return {
        name.lower(): Parameter(
            name=name,
            location="header",
            required=name in response.required_headers,
            schema=schema,
            notes=response.notes.get(f"header {name.lower()}", {}),
        )
        for name, schema in response.headers.items()
    }


def _style_edits(old: Parameter, new: Parameter, spot: Spot) -> Iterator[Edit]:
    holders = old.notes, new.notes
    for key in _ALLOWANCES:
        if (key in old.notes) != (key in new.notes):
            rule = "constraint-added" if key in old.notes else "constraint-removed"
            yield Edit(rule, spot, holders, key, *(named(key, notes.get(key, NOTHING)) for notes in holders))
    changed = [key for key in _STYLE if old.notes.get(key) != new.notes.get(key)]
    if changed and any(_wire(old, shape) != _wire(new, shape) for shape in _shapes(old.schema)):
        styles = ({key: notes[key] for key in _STYLE if key in notes} for notes in holders)
        shown = (canonical(style) if style else "the default style" for style in styles)
        yield Edit("style-changed", spot, holders, changed[0], *shown)


def _shapes(schema: Schema) -> set[str]:
    meaning = Meaning(schema)
    root = meaning.resolve(meaning.root)
    branches = meaning.spread(root) if root and union_of(root) else [root]
    types = {name for branch in branches for name in allowed_types(meaning.resolve(branch))} - {"null"}
    return {name if name in ("array", "object") else "scalar" for name in types}


def _wire(parameter: Parameter, shape: str) -> str:
    """A name for how a value of this shape is written. Styles that write it alike get the same name."""
    notes: Notes = parameter.notes
    style = str(notes.get("style", DEFAULT_STYLES[parameter.location]))
    explode = notes.get("explode", style == "form")
    if "mediaType" in notes and (shape, notes["mediaType"]) != ("scalar", "text/plain"):
        return media_type(notes["mediaType"])
    if shape == "scalar":
        return style if style in ("label", "matrix") else "plain"
    if style == "deepObject" or (style, shape) == ("simple", "array") or not explode:
        return style
    return "fields" if style in ("form", "spaceDelimited", "pipeDelimited") else f"{style} exploded"


def _into_list(old: Values, new: Values, spot: Spot) -> Iterable[Edit]:
    """In every style, a lone value is also a list of one."""
    before, array = old.schema, new.schema
    if not before or not array or not array.keys().isdisjoint(("anyOf", "oneOf", "allOf", "not", "enum")):
        return schema_edits(old, new, spot, as_text=True)
    if not array.get("minItems", 0) <= 1 <= array.get("maxItems", 1):
        return schema_edits(old, new, spot, as_text=True)
    notes = {key: value for key, value in array.items() if is_note(key)}
    if isinstance(notes.get("default"), list) and len(notes["default"]) == 1:
        notes["default"] = notes["default"][0]
    first = [*array.get("prefixItems", ()), array.get("items", ANYTHING)][0]
    item = new.like(new.meaning.of(first, array.get("contains", ANYTHING), notes))
    widened = Edit(
        "type-widened", spot, (before, array), "type", keywords.brief(before), keywords.brief(array)
    )
    return [widened, *schema_edits(old, item, spot, as_text=True)]


def _covering(name: str, taken: Mapping[str, Schema]) -> str | None:
    """The most exact of the media types and ranges that a media type falls under."""
    kind, *parameters = name.split(";")

    def covers(other: str) -> bool:
        pattern, *needed = other.split(";")
        # A type that names no charset has UTF-8.
        unasked = [each for each in parameters if each not in needed and "*" not in pattern]
        is_utf8 = not any(each.startswith("charset=") for each in unasked)
        return fnmatchcase(kind, pattern) and set(needed) <= set(parameters) and is_utf8

    return (
        name
        if name in taken
        else max(filter(covers, taken), key=lambda other: (-other.count("*"), len(other)), default=None)
    )
