"""What a field is for, which decides what a generated request may put in it."""

import re
from enum import Enum, auto


class Role(Enum):
    PATH = auto()
    COMMAND = auto()
    SHELL = auto()
    VARIABLES = auto()
    UPSTREAM = auto()
    PID = auto()
    # Gets the run's own prefix when it is sent.
    ID = auto()
    # An environment or snapshot that the scenario made, or an id with the run's prefix.
    MADE = auto()
    # Stored or matched, and never obeyed.
    TEXT = auto()
    WAIT = auto()
    MILLISECONDS = auto()
    OFFSET = auto()
    SIZE = auto()
    # A number or a flag that is harmless whatever it is.
    COUNT = auto()
    # In a field that no record describes: a harmless word, or a bounded number.
    WORD = auto()
    OTHER = auto()


MAX_WAIT = 20
BOUNDS = {
    Role.WAIT: MAX_WAIT,
    Role.MILLISECONDS: MAX_WAIT * 1000,
    Role.OFFSET: 2**20,
    Role.SIZE: 4096,
    Role.WORD: 2**20,
    Role.OTHER: 2**20,
}
# Holds the place of a pid until its step is bound, and is above any that the kernel gives.
NO_PID = 2**31 - 1

# These hold in every operation and at any depth, since an invalid request can put anything anywhere.
_FIELDS = {
    Role.PATH: "path old_path new_path cwd working_dir target host_path",
    Role.COMMAND: "cmd command commands",
    Role.SHELL: "shell",
    Role.VARIABLES: "env envs",
    Role.UPSTREAM: "upstream",
    Role.PID: "pid",
    Role.ID: "command_id session_id requestId uploadId name X-Request-Id X-ADX-Request-ID",
    Role.MADE: "environmentId snapshotId instance_id",
    Role.TEXT: "data pattern exclude_patterns Range Content-Type X-ADX-Processing-Timeout-Ms",
    Role.WAIT: "timeout wait_timeout",
    Role.OFFSET: "offset totalSize",
    Role.SIZE: "cpu cpu_limit memory mem_limit storageMb storage_limit_mb",
    Role.COUNT: "depth limit max_results max_entries timeout_ms pageSize binary eof want_stdin",
    Role.WORD: "ports token",
}
ROLES = {name: role for role, names in _FIELDS.items() for name in names.split()}
_GUESSES = {
    Role.PID: r"(^|_)(p|pg|s|t)ids?$|process|group",
    Role.MILLISECONDS: r"(_m|M)s$",
    Role.WAIT: r"(?i)timeout|wait|delay|sleep|duration|seconds",
    Role.COMMAND: r"(?i)cmd|command$|script|argv",
    Role.PATH: r"(?i)path|dir(ectory)?$|file$|image|url|host|address"
    r"|^(src|source|dst|dest|destination|link)$",
}


def guess(name: str) -> Role:
    """The role of a field that no record describes. It errs towards the role that allows least."""
    return next((role for role, pattern in _GUESSES.items() if re.search(pattern, name)), Role.WORD)
