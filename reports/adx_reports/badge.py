"""The badge: an image for a README, and the same words as a shields.io endpoint."""

import json
from xml.etree.ElementTree import Element, SubElement, tostring

from adx_reports.outline import Outline
from adx_reports.text import cut, plain

_LOOKS = {
    "pass": ("passing", "#1a7f37"),
    "partial": ("partial run", "#9a6700"),
    "fail": ("failing", "#cf222e"),
    "error": ("could not finish", "#57606a"),
}
# The mean width of a letter in the badge's font. `textLength` fits the words to it in any other.
_LETTER = 6.4
_PADDING = 7


def _words(outline: Outline) -> tuple[str, str, str]:
    record = outline.record
    message, colour = _LOOKS[outline.standing]
    scored = [(target.name, target.score) for target in record.targets if target.score]
    # The score of a part would read as that of the whole.
    if not record.partial and record.verdict != "error":
        for name, score in scored:
            message += f" | {f'{name} ' if len(scored) > 1 else ''}{score.clean}/{score.supported}"
    return plain(cut(outline.name, 60)), plain(message), colour


def as_json(outline: Outline) -> str:
    label, message, colour = _words(outline)
    return json.dumps({"schemaVersion": 1, "label": label, "message": message, "color": colour[1:]}) + "\n"


def as_svg(outline: Outline) -> str:
    label, message, colour = _words(outline)
    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", height="20", role="img")
    SubElement(svg, "title").text = f"{label}: {message}"
    font = {"font-family": "Verdana,DejaVu Sans,sans-serif", "font-size": "11", "fill": "#fff", "y": "14"}
    left = 0
    for words, fill in ((label, "#444d56"), (message, colour)):
        length = round(len(words) * _LETTER)
        SubElement(svg, "rect", x=str(left), width=str(length + 2 * _PADDING), height="20", fill=fill)
        SubElement(svg, "text", font, x=str(left + _PADDING), textLength=str(length)).text = words
        left += length + 2 * _PADDING
    svg.set("width", str(left))
    return tostring(svg, encoding="unicode") + "\n"
