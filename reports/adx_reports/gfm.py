"""Write GitHub-flavoured Markdown in which foreign text stays text."""

import re
from collections.abc import Iterable, Iterator, Sequence

from adx_reports.text import cut, plain

# Markup, maths, emoji codes and autolinks. A pipe is left to `table`, where alone it means something.
_MARKUP = re.compile(r"[\\`*_\[\]<>&~#$]|:(?=\S)|(?<=www)\.", re.IGNORECASE)
_BACKTICKS = re.compile(r"`+")
# Enough for any reason or value that a reader takes in; report.html has the rest.
_LONGEST_VALUE = 500


def prose(text: str) -> str:
    """Escape text that follows something of ours on its line."""
    return _MARKUP.sub(r"\\\g<0>", cut(plain(text), _LONGEST_VALUE))


def code(text: str) -> str:
    """Quote a value. GitHub makes no link or mention of anything inside a code span."""
    text = cut(plain(text), _LONGEST_VALUE)
    if not text.strip():
        return ""
    ticks = _fence(text, 1)
    padding = " " if {text[0], text[-1]} & {"`", " "} else ""
    return f"{ticks}{padding}{text}{padding}{ticks}"


def commands(*lines: str) -> str:
    """Fence commands whole, so that they can be pasted."""
    text = "\n".join(map(plain, lines))
    ticks = _fence(text, 3)
    return f"{ticks}sh\n{text}\n{ticks}"


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in _BACKTICKS.findall(text))])


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    """Yield the lines of a table whose cells are Markdown already."""
    yield _row(header)
    yield "|---" * len(header) + "|"
    yield from map(_row, rows)
    yield ""


def _row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def within(budget: int, lines: Iterable[str]) -> Iterator[str]:
    """Yield lines up to a budget in bytes, and say so if some are left out."""
    for line in lines:
        budget -= len(line.encode()) + 1
        if budget < 0:
            yield "\n*Cut for length. The JSON output has the rest.*\n"
            return
        yield line


def folded(title: str, lines: Iterable[str]) -> Iterator[str]:
    yield f"<details><summary>{title}</summary>\n"
    yield from lines
    yield "</details>\n"
