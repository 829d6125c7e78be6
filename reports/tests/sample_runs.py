"""Made-up run records for the tests."""

import json

from msgspec.structs import replace

from adx_reports.change import Change
from adx_reports.record import (
    FORMAT,
    Answer,
    ContractInfo,
    Coverage,
    Entry,
    Finding,
    Operation,
    Request,
    RunRecord,
    Skipped,
    Target,
)

PROVENANCE = "769 scenarios, recorded from a rebuild of its handlers"
PY = Target(name="py", mode="live", version="adx-shim 0.1.0", detail="py dialect, under bubblewrap")
RECORDED = Target(name="execd", mode="recorded", version="a7ca2f5", detail=PROVENANCE)
LIVE = Target(name="execd", mode="live", version="unknown version", detail="bare, on loopback")
KNOWN = {
    "permissions-null": "file.list",
    "no-exit-signal": "process.exec",
    "no-408": "file.search",
    "max-entries-not-enforced": "file.search",
}
CURL = "curl -sS http://127.0.0.1:8080/invoke -d '" + json.dumps({"args": {"path": "a b " * 40}}) + "'"


def finding(operation, entry=None, target="py", **fields):
    example = Finding(
        id=f"{target}:{operation}:{entry}",
        target=target,
        operation=operation,
        check="value",
        pointer="/size",
        expected="3",
        got="4",
        count=2,
        entry=entry,
        request=Request(method="POST", path="/invoke", headers={"X-Request-Id": "r1"}, body='{"args":{}}'),
        answers={
            "py": Answer(status=200, body='{"name":"a","size":4}'),
            "execd": Answer(status=200, body='{"name":"a","size":3}'),
        },
        curl=CURL,
        saved=None if entry else "out dir/findings/1.json",
    )
    return replace(example, **fields)


def operation(name, state="exercised", sides=("py", "execd"), **counts):
    usual = {"valid": 40, "invalid": 20, "succeeded": 30, "compared": 25 if len(sides) == 2 else 0}
    times = {"py": {"median_ms": 2.0, "p95_ms": 9.0}, "execd": {"median_ms": 0.4, "p95_ms": 0.9}}
    coverage = {side: Coverage(**usual | times[side] | counts) for side in sides}
    return Operation(id=name, state=state, coverage=coverage)


def entry(name, kind="known", state="observed"):
    target = "execd" if kind == "execd" else "py"
    return Entry(name=name, kind=kind, target=target, reason=f"Why {name} is accepted.", state=state)


def change(impact="implementer", **fields):
    example = Change(
        rule="property-added",
        impact=impact,
        operations=["file.mkdir"],
        subject="request /args/recursive",
        file="data-plane.yaml",
        line=12,
        old=None,
        new="boolean",
    )
    return replace(example, **fields)


def passing(**fields):
    compared = ("process.exec", "file.read", "file.write", "file.list", "file.search", "file.stat")
    record = RunRecord(
        format=FORMAT,
        verdict="pass",
        problems=[],
        tool_version="0.1.0",
        started="2027-01-02T10:00:00Z",
        seconds=41.5,
        command="adx-conformance run --seed 7",
        seed=7,
        profile="full",
        contract=ContractInfo(source="the lock", commit="a7ca2f51f14631e474a2", digest="sha256:0123"),
        targets=[PY, RECORDED],
        operations=[
            *map(operation, compared),
            operation("createEnvironment", sides=["py"]),
            operation("updateNetwork", "not-implemented", sides=[]),
            operation("openPty", "skipped", sides=[]),
        ],
        entries=[*map(entry, KNOWN), entry("failure-is-200", "design"), entry("bad-hex", "execd")],
        findings=[
            *(finding(name, covering) for covering, name in KNOWN.items()),
            finding("file.read", "failure-is-200"),
            finding("file.write", "bad-hex", "execd"),
        ],
        skipped=[Skipped(scenario="read-denied", target="py", reason="needs an unprivileged user")],
        drift=[],
    )
    return replace(record, **fields)


def failing(**fields):
    base = passing()
    record = passing(
        verdict="fail",
        problems=["the shim stopped answering"],
        targets=[PY, LIVE],
        operations=[*base.operations, operation("file.rename", "not-exercised", ["py"], succeeded=0)],
        entries=[*base.entries, entry("gone-away", "shim", "stale")],
        findings=[*base.findings, finding("file.stat")],
        drift=[change("wording"), change(declared=True, entries=["no-408"]), change("breaking")],
    )
    return replace(record, **fields)


def filled_with(text):
    """A failing run with this text in every place that takes free text."""
    request = Request(method=text, path=text, headers={text: text}, body=text)
    answers = {"py": Answer(status=None, body=text), "execd": Answer(status=200, body=json.dumps([text]))}
    said = dict.fromkeys(("id", "check", "pointer", "expected", "got", "curl", "saved"), text)
    where = dict.fromkeys(("rule", "subject", "file", "old", "new"), text)
    return failing(
        **dict.fromkeys(("tool_version", "started", "command", "profile"), text),
        problems=[text],
        contract=ContractInfo(source=text, commit=text, digest=text),
        targets=[replace(target, version=text, detail=text) for target in (PY, LIVE)],
        operations=[replace(operation(text, "not-exercised"), note=text)],
        entries=[replace(entry(text, state="stale"), note=text, reason=text.replace("`", ""))],
        findings=[finding(text, name, request=request, answers=answers, **said) for name in (None, text)],
        skipped=[Skipped(scenario=text, target="py", reason=text)],
        drift=[change(operations=[text], entries=[text], **where)],
    )
