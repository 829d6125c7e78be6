"""What differs in how a client reaches an operation: its addresses and its credentials."""

import re
from collections.abc import Iterator
from itertools import islice, product
from typing import NamedTuple

from adx_conformance.contract.model import Notes, Operation
from adx_conformance.drift.edits import NOTHING, Edit, Spot, aligned, edits_of_note, note_edits, same

VARIABLE = re.compile(r"\{([^}]*)\}")
# Real variables list regions or stages. Past this many addresses of one server, the rest are not compared.
_MAX_ADDRESSES = 1_000
_SERVERS, _SECURITY = Spot("operation", "servers"), Spot("operation", "security")
# How many words of a way to authenticate name the credential. Its scopes follow.
_CREDENTIAL_WORDS = {"apikey": 3, "http": 2}


class _Server(NamedTuple):
    # With `{}` for a variable that may be anything.
    url: str
    default: str
    notes: Notes


def route(operation: Operation) -> str:
    return VARIABLE.sub("{}", operation.path)


def addresses(operation: Operation) -> list[str]:
    return [server.url + route(operation) for server in _servers(operation)]


def server_edits(old: Operation, new: Operation) -> Iterator[Edit]:
    holders = _holder(old), _holder(new)
    if same(holders[0].get("servers"), holders[1].get("servers")):
        return
    # Where a prefix moved between the server and the path, it is the whole address that stays.
    moved = route(old) != route(new) and not set(addresses(old)).isdisjoint(addresses(new))
    before, after = (
        {server.url + (route(side) if moved else ""): server for server in _servers(side)}
        for side in (old, new)
    )
    # A contract with no servers does not say where it is served.
    for url, first, second in aligned(before if holders[0].get("servers") else {}, after):
        if first and second:
            yield from note_edits(first.notes, second.notes, _SERVERS, "label-changed", ("url", "variables"))
            if first.default != second.default and not moved:
                yield Edit(
                    "server-default-changed", _SERVERS, holders, "servers", first.default, second.default
                )
        elif first and not any(_matches(pattern, url) for pattern in after if "{}" in pattern):
            yield Edit("server-removed", _SERVERS, holders, "servers", old=url or "/")
        elif second and holders[1].get("servers") and url not in before:
            yield Edit("server-added", _SERVERS, (None, second.notes), "url", new=url or "/")


def _holder(operation: Operation) -> Notes:
    holders = operation.notes, operation.notes.get("pathItem", {})
    return next((notes for notes in holders if notes.get("servers")), operation.document)


def _servers(operation: Operation) -> Iterator[_Server]:
    listed = _holder(operation).get("servers")
    for server in map(_mapping, listed if listed and isinstance(listed, list) else [{}]):
        url, variables = str(server.get("url", "")), _mapping(server.get("variables"))
        found = {name: _mapping(variables.get(name)) for name in VARIABLE.findall(url)}
        default = _filled(url, {name: each.get("default", "") for name, each in found.items()})
        choices = (each["enum"] if isinstance(each.get("enum"), list) else ["{}"] for each in found.values())
        for values in islice(product(*choices), _MAX_ADDRESSES):
            yield _Server(_filled(url, dict(zip(found, values, strict=True))), default, server)


def _mapping(value: object) -> Notes:
    return value if isinstance(value, dict) else {}


def _filled(url: str, values: dict[str, object]) -> str:
    """In one spelling: the case of a host, its default port and a last slash do not count."""
    url = VARIABLE.sub(lambda match: str(values[match[1]]), url)
    url = re.sub(r"^\w+://[^/]*", lambda match: match[0].lower(), url)
    return re.sub(r"^(http://[^/]*):80(?=/|$)|^(https://[^/]*):443(?=/|$)", r"\1\2", url).rstrip("/")


def _matches(pattern: str, url: str) -> bool:
    first, *middle, last = pattern.split("{}")
    rest = url.removeprefix(first)
    for piece in middle:
        if piece not in rest:
            return False
        rest = rest.partition(piece)[2]
    return url.startswith(first) and rest.endswith(last)


def security_edits(old: Operation, new: Operation) -> Iterator[Edit]:
    """A client that sends more than is asked for is let in too."""
    holders = old.notes, new.notes
    before, after = ({way: _needs(way) for way in side.security} for side in (old, new))
    for way, needs in before.items():
        if not any(asked <= needs for asked in after.values()):
            yield Edit("security-removed", _SECURITY, holders, "security", old=way)
    for way, needs in after.items():
        if not any(asked <= needs for asked in before.values()):
            yield Edit("security-added", _SECURITY, holders, "security", new=way)
    used = [{credential for needs in side.values() for credential, _ in needs} for side in (before, after)]
    for credential in sorted(used[0] & used[1]):
        spot = _SECURITY.about(credential)
        before_all, after_all = _schemes(old, credential), _schemes(new, credential)
        if len(after_all) > len(before_all):
            yield Edit("security-added", spot, holders, "security", new=f"another {credential} scheme")
        for scheme in before_all:
            options = (list(_scheme_edits(scheme, other, spot)) for other in after_all)
            yield from min(
                options, key=lambda edits: (any(edit.impact == "breaking" for edit in edits), len(edits))
            )


def _schemes(operation: Operation, credential: str) -> list[Notes]:
    own: list[Notes] = operation.notes.get("securitySchemes", {}).get(credential)
    return own or [operation.document.get("securitySchemes", {}).get(credential, {})]


def _needs(way: str) -> frozenset[tuple[str, str]]:
    """Each credential, alone and with each of its scopes."""
    needs = set()
    for words in (part.split() for part in way.split(" and ") if way != "none"):
        count = _CREDENTIAL_WORDS.get(words[0].lower(), 1)
        needs |= {(" ".join(words[:count]), scope) for scope in ("", *words[count:])}
    return frozenset(needs)


def _scheme_edits(old: Notes, new: Notes, spot: Spot) -> Iterator[Edit]:
    yield from note_edits(old, new, spot, without=("flows", "openIdConnectUrl"))
    yield from edits_of_note(old, new, "openIdConnectUrl", spot, "security-flow-changed")
    flows = _mapping(old.get("flows")), _mapping(new.get("flows"))
    for name, before, after in aligned(*flows):
        if not (isinstance(before, dict) and isinstance(after, dict)):
            rule, shown = ("added", (NOTHING, name)) if before is None else ("changed", (name, NOTHING))
            yield Edit(f"security-flow-{rule}", spot, flows, name, *shown)
            continue
        for key in sorted((before.keys() | after.keys()) - {"scopes"}):
            rule = "security-flow-changed" if key in before else "security-flow-added"
            yield from edits_of_note(
                before, after, key, spot.about(name), "unknown-change" if key[:2] == "x-" else rule
            )
        # Which scopes a client needs is said by each operation. This list only describes them.
        scopes = _mapping(before.get("scopes")), _mapping(after.get("scopes"))
        for scope, first, second in aligned(*scopes):
            if first is None or second is None:
                shown = (NOTHING, scope) if first is None else (scope, NOTHING)
                yield Edit("scopes-changed", spot.about(name), scopes, scope, *shown)
            elif first != second:
                yield Edit("prose-changed", spot.about(name), scopes, scope, str(first), str(second))
