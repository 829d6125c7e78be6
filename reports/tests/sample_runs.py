"""Made-up run records for the tests."""

import hashlib
import json

from msgspec.structs import replace

from adx_reports.change import Change, Waiver
from adx_reports.record import (
    FORMAT,
    Answer,
    Checked,
    ContractInfo,
    Coverage,
    Entry,
    Evidence,
    Exchange,
    Finding,
    Gap,
    Operation,
    Request,
    RunRecord,
    Score,
    Target,
)

PROVENANCE = "769 scenarios, recorded from a rebuild of its handlers"
PY = Target(
    name="py",
    mode="live",
    version="0.1.0",
    detail="py dialect, under bubblewrap",
    score=Score(clean=3, supported=7),
)
RECORDED = Target(name="execd", mode="recorded", version="a7ca2f5", detail=PROVENANCE)
LIVE = Target(name="execd", mode="live", version="unknown version", detail="bare, on loopback")
KNOWN = {
    "permissions-null": "file.list",
    "no-exit-signal": "process.exec",
    "no-408": "file.search",
    "max-entries-not-enforced": "file.search",
}
CURL = f"cat <<'END'\n  two\nlines\nEND\nprintf %s '{json.dumps({'path': 'a b ' * 40})}'"


def digest(*parts):
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:10]


def finding(operation, entry=None, target="py", **fields):
    cause = digest(target, operation, fields.get("pointer"), fields.get("kind"))
    example = Finding(
        id=digest(cause, entry) if entry else cause,
        cause=cause,
        harm="wrong result",
        authority="contract",
        differs_at="/size",
        evidence=Evidence(judged=f"j{cause}", wrong=f"w{cause}"),
        case=None if entry else {"format": 2, "scenario": operation},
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
    usual = {"valid": 40, "invalid": 20, "succeeded": 30, "compared": 25 if len(sides) > 1 else 0}
    times = {"py": {"median_ms": 2.0, "p95_ms": 9.0}, "execd": {"median_ms": 0.4, "p95_ms": 0.9}}
    usual |= {"outcomes": {"passed": 53, "known": 4, "unchecked": 2, "skipped": 1}, "state": state}
    coverage = {side: Coverage(**usual | times.get(side, times["py"]) | counts) for side in sides}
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
            *(finding(name, covering, kind=covering) for covering, name in KNOWN.items()),
            finding("file.read", "failure-is-200"),
            finding("file.write", "bad-hex", "execd"),
        ],
        skipped=[Gap(scenario="read-denied", target="py", reason="needs an unprivileged user", steps=7)],
        unchecked=[
            Gap(scenario=f"walk/{n}", target="py", reason="a name is not UTF-8", steps=7) for n in (1, 2)
        ],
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


def three_servers():
    """Nothing in it is named py or execd, and nothing is recorded."""
    names = ["go", "node.js", "rust"]
    answers = {name: Answer(status=200, body=json.dumps({"size": 3 + (name == "go")})) for name in names}
    write = Request(method="POST", path="/invoke", headers={}, body='{"action":"file.write"}')
    stat = operation("file.stat", sides=names)
    stat.coverage["rust"] = Coverage(state="not-implemented")
    rename = operation("file.rename", "never-sent", sides=[])
    rename.coverage.update(
        operation("", sides=names).coverage, rust=Coverage(state="never-sent", note="no value")
    )
    lost = {"harm": "lost data", "kind": "line endings", "operations": ["file.read", "file.stat"]}
    lost |= {"pointers": ["/size", "/entries/*/size"], "replay_options": "--target go=http://127.0.0.1:1"}
    lost |= {
        "setup": "mkdir -p ws",
        "earlier": [Exchange(request=write, answer=Answer(status=200, body="{}"))],
    }
    return passing(
        verdict="fail",
        targets=[replace(PY, name=name, score=Score(clean=n, supported=3)) for n, name in enumerate(names)],
        operations=[operation("file.read", sides=names), operation("file.list", sides=names), stat, rename],
        entries=[],
        findings=[
            finding("file.read", target="go", answers=answers, **lost),
            finding("file.read", target="node.js", answers=answers, harm="wrong shape", flaky=True),
        ],
        differences=[
            finding("file.list", target="rust", answers=answers, kind="order", saved=None, case=None)
        ],
        skipped=[],
        unchecked=[],
        rerun=[Gap(scenario="exec/timeout", target="go", reason="the machine stalled", steps=2)],
    )


def rechecked(record):
    """What a later run says if it sent the requests of all these findings again, and all were right."""
    judged = " ".join(found.evidence.judged for found in record.findings)
    return {found.target: Checked(judged=judged) for found in record.findings}


def crowded(count):
    harms = ["lost data", "wrong result", "wrong shape"]
    found = [finding("file.read", pointer=f"/field{n}/x", harm=harms[3 * n // count]) for n in range(count)]
    return passing(verdict="fail", findings=found)


def filled_with(text):
    """A failing run with this text in every place that takes free text."""
    request = Request(method=text, path=text, headers={text: text}, body=text)
    answers = {"py": Answer(status=None, body=text), "execd": Answer(status=200, body=json.dumps([text]))}
    said = dict.fromkeys(("check", "kind", "pointer", "expected", "got", "saved", "scenario", "cause"), text)
    said |= {"request": request, "answers": {text: answers["py"], "execd": answers["execd"]}}
    said |= {"replay_options": f"{text}\0", "operations": [text, "b"], "pointers": [text, "/b"]}
    said |= {"earlier": [Exchange(request=request, answer=answers["py"])], "case": {text: text}}
    # The last character keeps a script from being pasteable, whatever comes before it.
    said |= dict.fromkeys(("curl", "setup"), text.replace("\n", "\r") + "\0")
    where = dict.fromkeys(("id", "rule", "subject", "file", "old", "new", "waiver"), text)
    gaps = [Gap(scenario=text, target=text, reason=text.replace("`", ""), steps=1)]
    return failing(
        **dict.fromkeys(("tool_version", "started", "profile", "name"), text),
        **{name: [text] for name in ("problems", "partial")},
        unmatched_waivers=[Waiver(id=text, reason=text, file=text, line=1)],
        **dict.fromkeys(("skipped", "unchecked", "rerun"), gaps),
        command=said["curl"],
        contract=ContractInfo(source=text, commit=text, digest=text),
        targets=[replace(PY, name=text, version=text, detail=text), LIVE],
        operations=[replace(operation(text, "not-exercised", [text, "execd"]), note=text)],
        entries=[replace(entry(text, state="stale"), target=text, note=text, reason=gaps[0].reason)],
        findings=[finding(text, name, text, id=f"{text}{bool(name)}", **said) for name in (None, text)],
        differences=[finding(text, None, text, id=text, **said)],
        drift=[change(operations=[text], entries=[text], **where), change()],
    )
