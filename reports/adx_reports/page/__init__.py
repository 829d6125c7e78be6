"""report.html: one file that loads nothing."""

import base64
import hashlib
from pathlib import Path

import jinja2
import msgspec
from markupsafe import Markup, escape

from adx_reports import drift, outline, text
from adx_reports.outline import Outline
from adx_reports.page import latency
from adx_reports.since import Progress

_FOLDER = Path(__file__).parent
# Deep nesting makes indented JSON grow with the square of its length. Real answers grow less than twofold.
_MOST_GROWTH = 8


def render(run: Outline, since: Progress | None) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER),
        autoescape=True,
        finalize=_harmless,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"body": _body, "number": "{:,}".format}
    environment.globals |= {
        "run": run,
        "record": run.record,
        "outline": outline,
        "drift": drift,
        "text": text,
    }
    style, script = ((_FOLDER / name).read_text(encoding="utf-8") for name in ("page.css", "page.js"))
    policy = (
        f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}; "
        "base-uri 'none'; form-action 'none'"
    )
    return environment.get_template("page.html").render(
        since=since, chart=latency.chart(run), policy=policy, style=Markup(style), script=Markup(script)
    )


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _harmless(value: object) -> object:
    """Every value that a template prints comes through here."""
    return text.plain(value) if type(value) is str else value


def _body(body: str, pointer: str = "") -> Markup:
    """Indent a body that is JSON, and mark the field that the finding points at."""
    try:
        indented = msgspec.json.format(body, indent=2)
    except (ValueError, RecursionError):
        indented = body
    shown = text.plain_lines(indented if len(indented) <= _MOST_GROWTH * len(body) else body)
    field = escape(f'"{pointer.rpartition("/")[2]}":')
    return escape(shown).replace(field, Markup("<mark>{}</mark>").format(field))
