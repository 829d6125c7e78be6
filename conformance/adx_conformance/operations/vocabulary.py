"""The only commands, shells, variables and archives that generated requests may hold."""

import re

from msgspec import Struct

from adx_conformance.scenarios.scenario import ROOT, UUID_HEAD
from adx_conformance.scenarios.shorthand import Member, archive


class Ending(Struct, frozen=True, kw_only=True):
    stdout: str = ""
    stderr: str = ""
    code: int = 0
    signal: int | None = None


# These leave the shell that runs them alive.
SHELL_COMMANDS = {
    "true": Ending(),
    "false": Ending(code=1),
    "echo $((6 * 7))": Ending(stdout="42\n"),
    "(exit 137)": Ending(code=137),
}
FIXED_COMMANDS = SHELL_COMMANDS | {
    "": Ending(),
    "printf out; printf err >&2; exit 7": Ending(stdout="out", stderr="err", code=7),
    "exit 255": Ending(code=255),
    r"printf ' a\r\n\tb\000 \n\n'": Ending(stdout=" a\r\n\tb\0 \n\n"),
    r"printf 'a\377b'; printf '\377' >&2": Ending(stdout="a\ufffdb", stderr="\ufffd"),
    "printf '中文 😀'": Ending(stdout="中文 😀"),
    "printf %0200000d 0": Ending(stdout="0" * 200_000),
    "printf before; kill -9 $$": Ending(stdout="before", code=-1, signal=9),
    "kill -TERM $$": Ending(code=-1, signal=15),
}
# Silent in the server's own directory, which differs between servers.
SHOW_DIRECTORY = f"case $(pwd -P) in {ROOT}/*) pwd -P;; esac"
SHOW_VARIABLES = 'printf "%s|%s" "${FUZZ_A-unset}" "${FUZZ_B-unset}"'
# Outlasts any short timeout, and still ends by itself.
SLOW = "sleep 5"
# Ends when its input does.
ECHO_INPUT = "cat"
# Takes its input, and goes on running.
OUTLAST_INPUT = "cat; sleep 5"
COMMANDS = frozenset({*FIXED_COMMANDS, SHOW_DIRECTORY, SHOW_VARIABLES, SLOW, ECHO_INPUT, OUTLAST_INPUT})

MISSING_SHELL = f"{ROOT}/no-such-shell"
SHELLS = ("/bin/sh", "/bin/bash", MISSING_SHELL)
VARIABLES = ("FUZZ_A", "FUZZ_B", "FUZZ_C")
UPSTREAM = "upstream.invalid:9"
# For a field that we have never seen, whose pattern takes no path. Harmless as a name, a host or a program.
WORDS = ("adxfuzz", "ADXFUZZ", "adx-fuzz-1", "adx.invalid", "http://adx.invalid/", "0644", "644", "1")
# Ports, UUIDs and dates name nothing that a server could harm.
INERT = re.compile(
    r"[0-9]{1,6}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9]{4}-[0-9]{2}-[0-9T:.Z+-]{2,30}"
)
# Too short to hold an action, or one tar header.
MAX_MALFORMED_BYTES = 8
MAX_NOT_AN_ARCHIVE = 511
PROOF = f"{UUID_HEAD}{0:012}"
NO_ACTION = "no.such.action"
PATTERNS = (
    *(
        "*",
        "*.py",
        "*.PY",
        "*.txt",
        "a*",
        "?",
        "?.py",
        "[a-c].py",
        "[!a].py",
        ".*",
        "a",
        "deep",
        "中*",
        "* *",
    ),
    *(
        "line?break",
        "*/deep/*",
        "*/a/*.py",
        f"{ROOT}/a/*",
        f"{ROOT}/*.log",
        "a/*",
        "*.log",
        "to-*",
        "",
        "none",
    ),
)
# What servers tend to trim, translate or cut short.
CONTENTS = (
    "",
    "a\r\nb\r",
    " padded \n\n",
    "\ufeffmark",
    "nul\0inside",
    "中文 é e\u0301 😀",
    "00ff",
    "0123456789" * 7000,
)
# Past the 1 MiB and 2 MiB at which servers and proxies tend to refuse or cut a body.
LARGE_CONTENT = "0123456789" * 250_000
ARCHIVED = {"one": "1", "inner/two": "\0\xff"}
ARCHIVE = archive([Member(name, data) for name, data in ARCHIVED.items()])
