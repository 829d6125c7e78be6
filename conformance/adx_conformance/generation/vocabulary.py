"""The only commands, shells, variables and archives that generated requests may hold."""

import io
import tarfile

from msgspec import Struct

from adx_conformance.scenario import ROOT


class Outcome(Struct, frozen=True, kw_only=True):
    stdout: str = ""
    stderr: str = ""
    code: int = 0
    signal: int | None = None


# These leave the shell that runs them alive.
SHELL_COMMANDS = {
    "true": Outcome(),
    "false": Outcome(code=1),
    "echo $((6 * 7))": Outcome(stdout="42\n"),
    "(exit 137)": Outcome(code=137),
}
FIXED_COMMANDS = SHELL_COMMANDS | {
    "": Outcome(),
    "printf out; printf err >&2; exit 7": Outcome(stdout="out", stderr="err", code=7),
    "exit 255": Outcome(code=255),
    r"printf ' a\r\n\tb\000 \n\n'": Outcome(stdout=" a\r\n\tb\0 \n\n"),
    r"printf 'a\377b'; printf '\377' >&2": Outcome(stdout="a\ufffdb", stderr="\ufffd"),
    "printf '中文 😀'": Outcome(stdout="中文 😀"),
    "printf %0200000d 0": Outcome(stdout="0" * 200_000),
    "printf before; kill -9 $$": Outcome(stdout="before", code=-1, signal=9),
    "kill -TERM $$": Outcome(code=-1, signal=15),
}
# Silent in the server's own directory, which differs between servers.
SHOW_DIRECTORY = f"case $(pwd -P) in {ROOT}/*) pwd -P;; esac"
SHOW_VARIABLES = 'printf "%s|%s" "${FUZZ_A-unset}" "${FUZZ_B-unset}"'
# Outlasts any short timeout, and still ends by itself.
SLOW = "sleep 5"
# Ends when its input does.
ECHO_INPUT = "cat"
COMMANDS = frozenset({*FIXED_COMMANDS, SHOW_DIRECTORY, SHOW_VARIABLES, SLOW, ECHO_INPUT})

MISSING_SHELL = f"{ROOT}/no-such-shell"
SHELLS = ("/bin/sh", "/bin/bash", MISSING_SHELL)
VARIABLES = ("FUZZ_A", "FUZZ_B", "FUZZ_C")
UPSTREAM = "upstream.invalid:9"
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
ARCHIVED = {"one": b"1", "inner/two": b"\x00\xff"}


def _archive() -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, data in ARCHIVED.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


ARCHIVE = _archive()
