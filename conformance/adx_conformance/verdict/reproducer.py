"""A finding as shell commands that make its files and send all its requests."""

import base64
import gzip
import json
import re
import shlex
from collections.abc import Iterator

from msgspec import UNSET
from msgspec.structs import replace

from adx_conformance.contract.model import JSON
from adx_conformance.operations.calls import Router
from adx_conformance.operations.catalogue import opposite
from adx_conformance.scenarios.scenario import ENVIRONMENTS, OWN, ROOT, Request, Scenario, invoke
from adx_conformance.targets.exchange import with_query
from adx_conformance.targets.target import Target
from adx_conformance.targets.translation import Translation
from adx_conformance.targets.workspace import environment_for, is_inside, with_image
from adx_conformance.values import pointers

# The scratch root and the prefix of ids are as long as in a run, since some findings are about lengths.
HEAD = "RUN=$(date +%s%N); WS=/tmp/adx-$(printf %040d $RUN)/ws"
FUNCTIONS = {
    "field": r"""field() { tr -d '\n' | sed -nE "s/.*\"$1\" *: *(\"([^\"]*)\"|([-0-9]+)).*/\2\3/p"; }""",
    "escape": r"""escape() { tr -d '\n\\' | od -An -v -tx1 | tr -d ' \n' | sed 's/../%&/g'; }""",
}
# Holds the place of a shell variable, in a way that no fuzzed text does.
_VARIABLE = re.compile(r"q7z_([A-Z][A-Z0-9_]*?)_+z7q")
# The kernel takes no longer argument.
MAX_ARGUMENT = 100_000
# A longer raw body is no easier to read in escapes than compressed.
MAX_SPELLED_BYTES = 1000


def script(scenario: Scenario, last: int | None, target: Target, router: Router) -> str:
    """ASCII only. The token is left as `$ADX_TOKEN`, and the address as `$ADX_URL`."""
    server = target.server
    is_bare = server is None or server.bare
    translation = Translation(
        _place("WS"),
        _place("RUN".ljust(11, "_")),
        _place("ADX_TOKEN"),
        None if is_bare else router.full_path,
        _place("ADX_URL"),
    )
    steps = scenario.steps[: 0 if last is None else last + 1]
    calls = router.calls(replace(scenario, steps=steps))
    lines, cleanup = [], []

    def curl(request: Request, *options: str) -> str:
        return _curl(translation.real_request(request), options, target)

    def make(name: str, request: Request) -> None:
        key, collection = router.call(request).spec.makes or ("environmentId", ENVIRONMENTS)
        variable = "ENVIRONMENT" if name == OWN else re.sub("[^A-Z]", "", name.upper())
        lines.append(f"{variable}=$({curl(request)} | field data | base64 -d | field {key})")
        translation.learn(name, _place(variable))
        cleanup.append(
            Request(method="DELETE", path=f"{collection}/{name}", headers={"X-ADX-Request-ID": "drop"})
        )

    has_workspace = last is None or is_bare or is_inside(calls)
    if has_workspace and not is_bare:
        make(OWN, environment_for(target, ROOT, scenario))
    if has_workspace:
        command = f"umask 022; mkdir -p {ROOT} && cd {ROOT}\n{scenario.preparation}".strip()
        lines.append(curl(invoke("process.exec", cmd=command).request) + "; echo")
    bound = {source: place for step in steps for place, source in step.bind.items()}
    for index, step in enumerate(steps):
        request = step.request
        for place, source in ((place, source) for place, source in step.bind.items() if place != "/path"):
            translation.heard(value := _place(f"BOUND{source.split('/')[1]}"))
            if place.startswith("/query/"):
                request = with_query(request, place, value)
                continue
            request = replace(request, json=pointers.assign(request.json, place.removeprefix("/json"), value))
        lines += ["sleep 1"] * step.settle
        if calls[index].id in target.unsupported:
            continue
        cleanup += filter(None, [opposite(request)])
        if request.socket:
            lines.append("# Here comes a WebSocket, which curl cannot speak. `adx-conformance replay` can.")
        elif step.makes and index != last:
            make(step.makes, request)
        elif source := next((source for source in bound if source.startswith(f"/{index}/")), ""):
            lines.append(f"BOUND{index}=$({curl(request)} | {_extraction(source, bound[source])})")
        else:
            lines.append(curl(request, *["-i"] * (index == last)) + (" &" if step.background else "; echo"))
    lines += ["wait"] * any(step.background for step in steps)
    lines += [f"{curl(request)} >/dev/null" for request in reversed(cleanup)]
    head = [f"ADX_URL=${{ADX_URL:-{shlex.quote(target.url)}}}"] if target.url else []
    used = (text for name, text in FUNCTIONS.items() if any(f"| {name}" in line for line in lines))
    return "\n".join([*head, HEAD, *used, *lines])


def _extraction(source: str, place: str) -> str:
    """The pipeline that takes a bound value out of an answer, in the spelling that its place needs."""
    parts = pointers.split(source)
    stages = ["field data", "base64 -d"] * (parts[1:2] == ["result"]) + [f"field {shlex.quote(parts[-1])}"]
    return " | ".join(stages + ["escape"] * place.startswith("/query/"))


def _curl(request: Request, options: tuple[str, ...], target: Target) -> str:
    request = with_image(request, target.image)
    body = request.body()
    defaults = {"X-Auth": _place("ADX_TOKEN")} | ({"Content-Type": JSON} if body is not None else {})
    given = {name.lower() for name in request.headers}
    headers = {name: value for name, value in defaults.items() if name.lower() not in given} | request.headers
    words = [
        "curl -sSg",
        *options,
        *["-X", request.method] * (request.method != ("GET" if body is None else "POST")),
    ]
    words.append('"$ADX_URL"' + _quoted(request.path))
    for name, value in headers.items():
        # curl drops `Name:`, and sends `Name;` with an empty value.
        words += ["-H", _quoted(f"{name}: {value}" if value else name + (":" if value is None else ";"))]
    if body is None:
        return " ".join(words)
    if request.json is not UNSET:
        # A bound pid is a number, so it loses its quotes.
        text = _quoted(
            re.sub(r'(?<="pid": )"(q7z_\w+)"', r"\1", json.dumps(request.json).replace("\x7f", "\\u007f"))
        )
        if len(text) < MAX_ARGUMENT:
            return " ".join([*words, "-d", text])
        return f"printf %s {text} | " + " ".join([*words, "--data-binary @-"])
    source = f"echo {base64.b64encode(gzip.compress(body, mtime=0)).decode()} | base64 -d | gunzip"
    source = source if len(body) > MAX_SPELLED_BYTES else f"printf {_quoted(''.join(_escaped(body)))}"
    return " ".join([source, "|", *words, "--data-binary @-"])


def _escaped(data: bytes) -> Iterator[str]:
    return (chr(byte) if bytes([byte]).isalnum() or byte == ord("_") else f"\\{byte:03o}" for byte in data)


def _place(variable: str) -> str:
    return f"q7z_{variable}_z7q"


def _quoted(text: str) -> str:
    """One word of the shell, in which only our own variables are expanded."""
    parts = _VARIABLE.split(text)
    names = (f'"${name}"' for name in parts[1::2])
    pieces = (_literal(part) for part in parts[::2])
    return "".join(piece + next(names, "") for piece in pieces) or "''"


def _literal(text: str) -> str:
    if text.isascii() and text.isprintable():
        return shlex.quote(text) * bool(text)
    return f"\"$(printf '{''.join(_escaped(text.encode()))}')\""
