"""report.html: one file that loads nothing."""

import base64
import functools
import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import jinja2
from markupsafe import Markup

from adx_reports import drift, matrix, outline, reproducers, text
from adx_reports.outline import Outline
from adx_reports.page import body, latency
from adx_reports.record import Finding
from adx_reports.since import History

_FOLDER = Path(__file__).parent
_NOT_IN_ANCHOR = re.compile(r"[^A-Za-z0-9_.-]")


def render(run: Outline, history: History | None) -> str:
    style, script = ((_FOLDER / name).read_text(encoding="utf-8") for name in ("page.css", "page.js"))
    policy = (
        f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}; "
        "base-uri 'none'; form-action 'none'"
    )
    return _template().render(
        run=run,
        record=run.record,
        history=history,
        chart=latency.chart(run),
        new_by_target=Counter(finding.target for finding in run.new),
        policy=policy,
        style=Markup(style),
        script=Markup(script),
    )


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER),
        autoescape=True,
        finalize=_harmless,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": "{:,}".format, "anchor": _anchor, "shares": _shares, "words": _words}
    modules = (body, drift, matrix, outline, reproducers, text)
    environment.globals |= {module.__name__.rpartition(".")[2]: module for module in modules}
    environment.globals["download"] = _download
    return environment.get_template("page.html")


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _harmless(value: object) -> object:
    """Every value that a template prints comes through here."""
    return text.plain(value) if type(value) is str else value


def _anchor(name: str, kind: str) -> str:
    """An id that is the same in every report, differs for every name, and needs no quoting in an address."""
    return f"{kind}-{_NOT_IN_ANCHOR.sub(lambda match: f'~{ord(match[0]):x}~', name)}"


def _shares(counts: Mapping[str, int], whole: int = 0) -> Iterator[tuple[str, str, str]]:
    """The name, start and width of each part of a bar."""
    whole, start = max(whole, sum(counts.values())), 0
    for name, count in counts.items():
        if count:
            yield name, f"{start / whole:.2%}", f"{count / whole:.2%}"
            start += count


def _words(findings: Iterable[Finding]) -> str:
    """What the search finds these findings by."""
    words: list[str | None] = []
    for found in findings:
        words += [found.id, found.target, found.check, found.kind, found.harm, found.authority, found.entry]
        words += [found.expected, found.got, found.scenario, found.differs_at, found.flaky * "flaky"]
        words += [*matrix.operations_of(found), *outline.places_of(found)]
    return " ".join(filter(None, dict.fromkeys(words)))


def _download(finding: Finding) -> str:
    """The replay file inside an address, so that it also travels with a page that is sent alone."""
    return f"data:application/json;base64,{base64.b64encode(reproducers.case(finding)).decode()}"
