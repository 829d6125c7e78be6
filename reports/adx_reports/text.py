"""Make text from users and targets safe to show, and the small phrases that every report shares."""

import re
from collections.abc import Sequence

_BEYOND_PRINTABLE_ASCII = re.compile(r"[^ -~]")
# What GitHub Actions takes for a command of its own in a log.
_CI_COMMAND = re.compile(r"^\s*:(?=:)|#(?=#\[)")
_CODE_SPAN = re.compile(r"(?<!`)`([^`]+)`(?!`)")


def plain(text: str) -> str:
    """Return one harmless line: whatever does not print as itself becomes an escape, such as `\\x1b`.

    That covers line breaks, control characters, bidi overrides and lone surrogates.
    """
    return text if text.isprintable() else _BEYOND_PRINTABLE_ASCII.sub(_visible, text)


def plain_lines(text: str) -> str:
    """Like `plain`, for a block in which a line break does no harm."""
    return text if text.replace("\n", "").isprintable() else "\n".join(map(plain, text.split("\n")))


def for_log(text: str) -> str:
    """Like `plain`, and CI finds no command in it either."""
    return _CI_COMMAND.sub(lambda match: f"{match[0][:-1]}\\x{ord(match[0][-1]):x}", plain(text))


def pasteable(script: str) -> bool:
    """Whether a script can be shown as it is. With an escape in it, it would send something else."""
    return all(for_log(line) == line for line in script.split("\n"))


def _visible(match: re.Match[str]) -> str:
    character = match[0]
    return character if character.isprintable() else character.encode("unicode_escape").decode()


def spans(reason: str) -> list[tuple[str, bool]]:
    """Split an allowlist reason at its backticks. Each piece comes with whether it is code."""
    return [(piece, index % 2 == 1) for index, piece in enumerate(_CODE_SPAN.split(reason.strip()))]


def cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def some(names: Sequence[str], limit: int = 3) -> str:
    """List the first few names, and count the rest."""
    if len(names) <= limit + 1:
        return ", ".join(names)
    return f"{', '.join(names[:limit])} and {len(names) - limit:,} more"
