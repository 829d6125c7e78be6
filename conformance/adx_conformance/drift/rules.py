"""The rules of drift: each stable name, with its class in a request and in a response."""

from enum import Flag
from typing import NamedTuple

from adx_reports.change import Impact

# For each value of `--fail-on`, the classes that fail.
FAILING: dict[str, tuple[Impact, ...]] = {
    "breaking": ("breaking",),
    "implementer": ("breaking", "implementer"),
    "wording": ("breaking", "implementer", "wording"),
    "never": (),
}


class Effect(Flag):
    """What a change may do to the set of valid values."""

    NONE = 0
    # Some are lost: clients may send less, and servers must answer within less.
    NARROWS = 1
    # Some are gained: servers must accept more, and clients may meet what they never expected.
    WIDENS = 2
    BOTH = 3

    def reversed(self) -> "Effect":
        return ~self if self in (Effect.NARROWS, Effect.WIDENS) else self


class Rule(NamedTuple):
    request: Impact
    response: Impact
    # With an effect, the classes are the worst case. A change is milder if its harm is proved impossible.
    effect: Effect = Effect.NONE


_NARROWS = Rule("breaking", "implementer", Effect.NARROWS)
_WIDENS = Rule("implementer", "breaking", Effect.WIDENS)
_SHIFTS = Rule("breaking", "breaking", Effect.BOTH)
_BREAKS = Rule("breaking", "breaking")
_BREAKS_REQUESTS = Rule("breaking", "implementer")
_BREAKS_RESPONSES = Rule("implementer", "breaking")
_ADDS = Rule("implementer", "implementer")
_WORDS = Rule("wording", "wording")

RULES: dict[str, Rule] = {
    "operation-added": _ADDS,
    "operation-removed": _BREAKS,
    "operation-renamed": _ADDS,
    "route-changed": _BREAKS,
    "action-added": _ADDS,
    "action-removed": _BREAKS,
    "alias-added": _ADDS,
    "alias-removed": _BREAKS,
    "result-pairing-changed": _BREAKS,
    "result-union-changed": _ADDS,
    "security-added": _ADDS,
    "security-removed": _BREAKS,
    "security-flow-added": _ADDS,
    "security-flow-changed": _BREAKS,
    "scopes-changed": _ADDS,
    "server-added": _ADDS,
    "server-removed": _BREAKS,
    "server-default-changed": _ADDS,
    "callback-added": _ADDS,
    "parameter-added": _ADDS,
    "required-parameter-added": _BREAKS,
    "parameter-removed": _BREAKS,
    "style-changed": _BREAKS,
    "body-added": _ADDS,
    "required-body-added": _BREAKS,
    "body-removed": _BREAKS,
    "status-added": _ADDS,
    "success-status-added": _BREAKS,
    "status-removed": _ADDS,
    "success-status-removed": _BREAKS,
    "media-type-added": _ADDS,
    "media-type-removed": _BREAKS,
    "header-added": _ADDS,
    "header-removed": _BREAKS,
    "field-added": _ADDS,
    "required-field-added": _BREAKS_REQUESTS,
    "field-removed": _BREAKS,
    "now-read-only": _BREAKS,
    "now-write-only": _BREAKS,
    "now-required": _NARROWS,
    "now-optional": _WIDENS,
    "type-narrowed": _NARROWS,
    "type-widened": _WIDENS,
    "type-changed": _SHIFTS,
    "null-forbidden": _NARROWS,
    "null-allowed": _WIDENS,
    "enum-narrowed": _NARROWS,
    "enum-widened": _WIDENS,
    "bound-tightened": _NARROWS,
    "bound-loosened": _WIDENS,
    "pattern-added": _NARROWS,
    "pattern-removed": _WIDENS,
    "pattern-changed": _SHIFTS,
    "format-added": _NARROWS,
    "format-removed": _WIDENS,
    "format-changed": _SHIFTS,
    "default-added": _ADDS,
    "default-removed": _BREAKS_REQUESTS,
    "default-changed": _BREAKS_REQUESTS,
    "object-closed": _NARROWS,
    "object-opened": _ADDS,
    "variant-added": _WIDENS,
    "variant-removed": _NARROWS,
    "variants-overlap": _NARROWS,
    "variants-separated": _WIDENS,
    "constraint-added": _NARROWS,
    "constraint-removed": _WIDENS,
    "constraint-changed": _SHIFTS,
    "content-schema-added": _BREAKS_REQUESTS,
    "content-schema-removed": _BREAKS_RESPONSES,
    "deprecation-changed": _ADDS,
    "extension-changed": _ADDS,
    "prose-changed": _WORDS,
    "label-changed": _WORDS,
    # Nothing says that it is harmless.
    "unknown-change": _BREAKS,
}
