"""The rules of drift: each stable id, with its class in a request and in a response."""

from adx_reports.change import Impact

# For each value of `--fail-on`, the classes that fail.
FAILING: dict[str, tuple[Impact, ...]] = {
    "breaking": ("breaking",),
    "implementer": ("breaking", "implementer"),
    "wording": ("breaking", "implementer", "wording"),
    "never": (),
}

# Fewer values are valid: clients may send less, and servers must answer within less.
_NARROWS: tuple[Impact, Impact] = ("breaking", "implementer")
# More values are valid: servers must accept more, and clients may meet what they never expected.
_WIDENS: tuple[Impact, Impact] = ("implementer", "breaking")
_BREAKS: tuple[Impact, Impact] = ("breaking", "breaking")
_ADDS: tuple[Impact, Impact] = ("implementer", "implementer")
_WORDS: tuple[Impact, Impact] = ("wording", "wording")

RULES: dict[str, tuple[Impact, Impact]] = {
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
    "parameter-added": _ADDS,
    "required-parameter-added": _BREAKS,
    "parameter-removed": _BREAKS,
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
    "required-field-added": _NARROWS,
    "field-removed": _BREAKS,
    "now-required": _NARROWS,
    "now-optional": _WIDENS,
    "type-narrowed": _NARROWS,
    "type-widened": _WIDENS,
    "type-changed": _BREAKS,
    "null-forbidden": _NARROWS,
    "null-allowed": _WIDENS,
    "enum-narrowed": _NARROWS,
    "enum-widened": _WIDENS,
    "bound-tightened": _NARROWS,
    "bound-loosened": _WIDENS,
    "pattern-added": _NARROWS,
    "pattern-removed": _WIDENS,
    "pattern-changed": _BREAKS,
    "format-added": _NARROWS,
    "format-removed": _WIDENS,
    "format-changed": _BREAKS,
    "default-added": _ADDS,
    "default-removed": _NARROWS,
    "default-changed": _NARROWS,
    "object-closed": _NARROWS,
    "object-opened": _ADDS,
    "variant-added": _WIDENS,
    "variant-removed": _NARROWS,
    "constraint-added": _NARROWS,
    "constraint-removed": _WIDENS,
    "constraint-changed": _BREAKS,
    "content-schema-added": _NARROWS,
    "content-schema-removed": _WIDENS,
    "deprecation-changed": _ADDS,
    "extension-changed": _ADDS,
    "prose-changed": _WORDS,
    "label-changed": _WORDS,
    # Nothing says that it is harmless.
    "unknown-change": _BREAKS,
}
