"""What differs between two schemas, and what each difference does to the values that are valid.

The walk names each difference by its keyword and gives it the worst effect that it could have. On the way
back, each schema tries to prove that it lost no value, or gained none, and takes that effect from every
difference inside it. A difference that is left with no effect was only another spelling.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from operator import or_

from adx_conformance.contract.model import Schema
from adx_conformance.contract.schemas import UNEVALUATED
from adx_conformance.contract.source import canonical
from adx_conformance.drift import fields, keywords, proofs
from adx_conformance.drift.edits import NOTHING, Edit, Holders, Scene, Spot, requirement_edits, same, suffix
from adx_conformance.drift.meaning import ANYTHING, HIDDEN, Meaning, Part, is_note, union_of
from adx_conformance.drift.proofs import Values
from adx_conformance.drift.rules import RULES, Effect
from adx_conformance.drift.variants import paired

# Keywords whose schema, when left out, allows everything; with the step that each adds to a pointer.
_OPEN_BY_DEFAULT = {
    **dict.fromkeys(("additionalProperties", "unevaluatedProperties", "items", "unevaluatedItems"), ("*",)),
    "propertyNames": ("*",),
    "then": (),
    "else": (),
}
# The old value of an edit that is never shown, and stands in for whatever changed behind a reference.
_ECHO = object()

# The names of the fields that the old and the new schemas around this one speak of, at the same value.
_Around = tuple[frozenset[str], frozenset[str]]
_ALONE: _Around = frozenset(), frozenset()


def schema_edits(old: Values, new: Values, spot: Spot, *, as_text: bool = False) -> list[Edit]:
    """`as_text` is for a value that travels as text, as in a query."""
    echo = Effect.NONE
    while True:
        walk = _Walk(old.meaning, new.meaning, as_text, echo)
        edits = walk.part(old.written, new.written, spot, (old.schema, new.schema), None)
        # Each pair behind a reference is compared once, and apart from the schemas that use it.
        behind: list[Edit] = []
        while walk.waiting:
            behind += walk.resolved(*walk.waiting.popleft())
        if (found := _effect_of(behind)) in echo:
            return [edit for edit in (*edits, *behind) if not _is_echo(edit)]
        echo |= found


class _Walk:
    def __init__(self, old: Meaning, new: Meaning, as_text: bool, echo: Effect) -> None:
        self.old, self.new, self.as_text, self.echo = old, new, as_text, echo
        self.waiting: deque[tuple[Part, Part, Spot, Holders, str | None, _Around]] = deque()
        self._followed: dict[tuple[int, int, _Around], Holders] = {}

    def part(
        self, old: Part, new: Part, spot: Spot, holders: Holders, key: str | None, around: _Around = _ALONE
    ) -> list[Edit]:
        if not any(side and "$ref" in side for side in (old, new)):
            return self.resolved(old, new, spot, holders, key, around)
        pair = self.old.resolve(old), self.new.resolve(new)
        if self._followed.setdefault((id(pair[0]), id(pair[1]), around), pair) is pair:
            self.waiting.append((*pair, spot, holders, key, around))
        return (
            [Edit("constraint-changed", spot, holders, key, _ECHO, found_effect=self.echo)]
            if self.echo
            else []
        )

    def resolved(
        self, old: Part, new: Part, spot: Spot, holders: Holders, key: str | None, around: _Around
    ) -> list[Edit]:
        if old == new and (text := canonical(old)) == canonical(new) and '"$ref"' not in text:
            return []
        if old is False or new is False:
            edits = [keywords.refusal_edit(old, new, spot, holders, key)]
        else:
            edits = list(self._keywords(old, new, spot, around))
        scene = self._scene(spot, old, new)
        if echoes := list(filter(_is_echo, edits)):
            edits = [edit for edit in edits if not _is_echo(edit)]
            edits.append(
                replace(
                    echoes[0], found_effect=_effect_of(echoes), sealed=any(each.sealed for each in echoes)
                )
            )
        if any(map(_is_worth_a_proof, edits)):
            possible = proofs.possible(scene.old, scene.new, as_text=self.as_text)
            edits = edits if possible == Effect.BOTH else list(_within(possible, edits))
        return [edit if edit.scene or _is_echo(edit) else replace(edit, scene=scene) for edit in edits]

    def _scene(self, spot: Spot, old: Part, new: Part) -> Scene:
        return Scene(spot.pointer, Values(self.old, old), Values(self.new, new), self.as_text)

    def _keywords(self, old: Schema, new: Schema, spot: Spot, around: _Around) -> Iterator[Edit]:
        if self._has_moved(old, new):
            yield from self._spread(old, new, spot, around)
            return
        spoken = around[0] | fields.names(self.old, old), around[1] | fields.names(self.new, new)
        edits = list(self._fields(old, new, spot, spoken))
        done = {"properties", "required", HIDDEN}
        within = around[0] | fields.own_names(old), around[1] | fields.own_names(new)
        before, after = union_of(old), union_of(new)
        if before and after and (before == after or not (before in new or after in old)):
            edits += self._union(old, new, old[before], new[after], spot, within)
            done |= {before, after}
        for keyword in sorted((old.keys() | new.keys()) - done):
            edits += self._keyword(old, new, keyword, spot, within)
        yield from edits
        # What these allow depends on which fields and items all the other keywords look at.
        watching = sorted(UNEVALUATED & (old.keys() | new.keys()))
        if watching and (_effect_of(edits) or not same(proofs.constraints(old), proofs.constraints(new))):
            yield Edit("constraint-changed", spot, (old, new), watching[0], new=f"what {watching[0]} covers")

    def _keyword(self, old: Schema, new: Schema, keyword: str, spot: Spot, around: _Around) -> Iterable[Edit]:
        before, after, holders = old.get(keyword, NOTHING), new.get(keyword, NOTHING), (old, new)
        if keyword in _OPEN_BY_DEFAULT:
            steps = _OPEN_BY_DEFAULT[keyword]
            parts = old.get(keyword, ANYTHING), new.get(keyword, ANYTHING)
            return self.part(*parts, spot.under(*steps), holders, keyword, _ALONE if steps else around)
        if keyword == "allOf":
            return self._branches(old.get(keyword, []), new.get(keyword, []), keyword, spot, holders, around)[
                0
            ]
        if suffix(before, after) != "changed":
            return keywords.edits(old, new, keyword, spot)

        def within(old_part: Part, new_part: Part, *steps: str) -> list[Edit]:
            return self.part(
                old_part, new_part, spot.under(*steps), holders, keyword, _ALONE if steps else around
            )

        match keyword:
            case "anyOf":
                return self._branches(before, after, keyword, spot, holders, around)[0]
            case "contentSchema":
                return [
                    replace(edit, sealed=True) for edit in self.part(before, after, spot, holders, keyword)
                ]
            case "not":
                return _turned(within(before, after), Effect.reversed)
            case "if":
                return _turned(within(before, after), lambda _: Effect.BOTH)
            case "contains":
                return _turned(within(before, after, "*"), lambda _: Effect.BOTH)
            case "prefixItems" if len(before) == len(after):
                return [edit for at, part in enumerate(before) for edit in within(part, after[at], str(at))]
            case "patternProperties" | "dependentSchemas" if before.keys() == after.keys():
                steps = ("*",) if keyword == "patternProperties" else ()
                return [edit for name in before for edit in within(before[name], after[name], *steps)]
        return keywords.edits(old, new, keyword, spot)

    def _fields(self, old: Schema, new: Schema, spot: Spot, spoken: _Around) -> Iterator[Edit]:
        holders = before, after = old.get("properties", {}), new.get("properties", {})
        was_required, is_required = set(old.get("required", ())), set(new.get("required", ()))
        for name in sorted(before.keys() | after.keys() | was_required | is_required):
            at = spot.under(name)
            parts = fields.schema_of(old, name), fields.schema_of(new, name)
            # A field that a version never speaks of is one that its clients neither send nor read.
            if fields.is_declared(new, name) and fields.is_unknown(old, name, spoken[0]):
                scene = self._scene(spot, old, new) if name in is_required else self._scene(at, *parts)
                yield replace(fields.added(Values(self.new, new), old, name, at), scene=scene)
            elif fields.is_declared(old, name) and fields.is_unknown(new, name, spoken[1]):
                yield replace(
                    fields.removed(Values(self.old, old), new, name, at), scene=self._scene(at, *parts)
                )
            else:
                if name in before or name in after:
                    yield from self.part(*parts, at, holders, name)
                for edit in requirement_edits(name in was_required, name in is_required, at, (old, new)):
                    listed = name in is_required
                    yield replace(edit, holders=(old, new["required"]), key=name) if listed else edit

    def _has_moved(self, old: Schema, new: Schema) -> bool:
        """Whether what stood beside a union, or with none, now stands in its branches, or the other way."""
        for meaning, schema, other in ((self.old, old, new), (self.new, new, old)):
            if (union := union_of(schema)) and UNEVALUATED.isdisjoint([*old, *new]):
                is_bare = all(key in (union, "type") or is_note(key) for key in schema)
                taken = other.get("properties", {}).keys() - schema.get("properties", {}).keys()
                if (is_bare and not union_of(other)) or (taken and taken & fields.names(meaning, schema)):
                    return True
        return False

    def _spread(self, old: Schema, new: Schema, spot: Spot, around: _Around) -> Iterator[Edit]:
        """Compare two unions whole branch by whole branch. A schema that is no union is its only branch."""
        notes = [key for key in sorted(old.keys() | new.keys()) if is_note(key)]
        # What a union says of itself is compared with what the plain schema says. The rest goes with that.
        notes = [key for key in notes if any(key in side for side in (old, new) if union_of(side))]
        sides: list[list[Part]] = [
            meaning.spread(side) if union_of(side) else [meaning.without(side, notes)]
            for meaning, side in ((self.old, old), (self.new, new))
        ]
        yield from self._union(old, new, sides[0], sides[1], spot, around)
        for key in notes:
            yield from keywords.edits(old, new, key, spot)

    def _union(
        self, old: Schema, new: Schema, before: list[Part], after: list[Part], spot: Spot, around: _Around
    ) -> Iterator[Edit]:
        kinds = union_of(old), union_of(new)
        edits, shrunk, grown = self._branches(before, after, kinds[1] or "anyOf", spot, (old, new), around)
        yield from edits
        # `oneOf` refuses a value that two branches accept, so a branch that grows can cost values.
        if kinds[1] == "oneOf":
            suspects = grown if kinds[0] == "oneOf" else range(len(after))
            if both := _overlap(self.new, after, suspects):
                shown = " and ".join(keywords.brief(self.new.resolve(part)) for part in both)
                yield Edit("variants-overlap", spot, (old, new), "oneOf", new=shown)
        if kinds[0] == "oneOf":
            suspects = shrunk if kinds[1] == "oneOf" else range(len(before))
            if both := _overlap(self.old, before, suspects):
                shown = " and ".join(keywords.brief(self.old.resolve(part)) for part in both)
                yield Edit("variants-separated", spot, (old, new), kinds[1], old=shown)

    def _branches(
        self, old: list[Part], new: list[Part], keyword: str, spot: Spot, holders: Holders, around: _Around
    ) -> tuple[list[Edit], list[int], list[int]]:
        """The edits, the old branches that may have lost values, and the new ones that may gain some."""
        before, after = [Values(self.old, part) for part in old], [Values(self.new, part) for part in new]
        edits, shrunk, grown = [], [], []
        for first, second in paired(before, after):
            if first is not None and second is not None:
                found = self.part(old[first], new[second], spot, holders, keyword, around)
                effect = _effect_of(found)
            else:
                parts = False if first is None else old[first], False if second is None else new[second]
                found = [self._lone_branch(self._scene(spot, *parts), second is None, keyword, spot, holders)]
                effect = Effect.BOTH
            edits += found
            shrunk += [first] if first is not None and Effect.NARROWS in effect else []
            grown += [second] if second is not None and Effect.WIDENS in effect else []
        return edits, shrunk, grown

    @staticmethod
    def _lone_branch(scene: Scene, is_gone: bool, keyword: str, spot: Spot, holders: Holders) -> Edit:
        noun, at = ("constraint", None) if keyword == "allOf" else ("variant", scene)
        if is_gone:
            return Edit(f"{noun}-removed", spot, holders, keyword, keywords.brief(scene.old.schema), scene=at)
        added = scene.new.schema
        return Edit(f"{noun}-added", spot, (None, added), None, new=keywords.brief(added), scene=at)


def _within(possible: Effect, edits: list[Edit]) -> Iterator[Edit]:
    for edit in edits:
        # A rule with fixed classes speaks of more than validity, and goes only if nothing changed at all.
        if edit.sealed or not edit.effect or (possible and not RULES[edit.rule].effect):
            yield edit
        elif edit.effect & possible:
            yield replace(edit, found_effect=edit.effect & possible)


def _is_worth_a_proof(edit: Edit) -> bool:
    """A new optional field is the commonest edit, and has the same class whatever is proved."""
    return bool(edit.effect) and not (edit.sealed or _is_echo(edit) or edit.rule == "field-added")


def _is_echo(edit: Edit) -> bool:
    return edit.old is _ECHO


def _effect_of(edits: Iterable[Edit]) -> Effect:
    """A new optional field loses only values that no client sends, so that does not count."""
    effects = (edit.effect & Effect.WIDENS if edit.rule == "field-added" else edit.effect for edit in edits)
    return reduce(or_, effects, Effect.NONE)


def _turned(edits: list[Edit], turn: Callable[[Effect], Effect]) -> Iterator[Edit]:
    """The edits in a schema that works as a condition, where the rules about fields do not hold."""
    for edit in edits:
        if not edit.effect:
            yield edit
            continue
        rule = edit.rule if RULES[edit.rule].effect else "constraint-changed"
        old = NOTHING if _is_echo(edit) else edit.old
        yield replace(edit, rule=rule, old=old, found_effect=turn(edit.effect), scene=None)


def _overlap(meaning: Meaning, branches: list[Part], suspects: Sequence[int]) -> tuple[Part, Part] | None:
    """A suspect and another branch that may accept one value."""
    values = [Values(meaning, branch) for branch in branches]
    for first in suspects:
        for second, other in enumerate(values):
            if first != second and not proofs.disjoint(values[first], other):
                return branches[first], branches[second]
    return None
