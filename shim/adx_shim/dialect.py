"""Where the Python design and execd answer differently, one field for each allowlist entry."""

from dataclasses import dataclass, fields


@dataclass(frozen=True)
class Dialect:
    """A field that is false means "as execd does"."""

    name: str

    # The four known divergences.
    permissions_null: bool = False
    no_exit_signal: bool = False
    no_408: bool = False
    max_entries_not_enforced: bool = False

    # The design's deliberate choices.
    failure_is_200: bool = False
    env_replaces: bool = False
    search_skips_directories: bool = False
    unreadable_skipped: bool = False
    limits_clamped: bool = False
    command_required: bool = False
    argv_command: bool = False
    append_write: bool = False
    create_extensions: bool = False
    create_refusals: bool = False
    lower_case_error_codes: bool = False


EXECD = Dialect("execd")
PY = Dialect("py", **{field.name: True for field in fields(Dialect) if field.type is bool})
DIALECTS = {dialect.name: dialect for dialect in (PY, EXECD)}
