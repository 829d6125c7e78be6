"""The judging logic, on answers that no server is needed for."""

import os
import subprocess
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adx_conformance.operations.calls import violations
from adx_conformance.oracles.contract import Invariants
from adx_conformance.oracles.model.filesystem import Filesystem, Refused
from adx_conformance.oracles.oracle import Turn
from adx_conformance.oracles.registry import ORACLES
from adx_conformance.scenarios import library, tree
from adx_conformance.scenarios.scenario import (
    ROOT,
    ROOT_GROWTH,
    Answer,
    Expectation,
    Origin,
    Request,
    Scenario,
    invoke,
)
from adx_conformance.targets.client import Reply
from adx_conformance.targets.exchange import Exchange
from adx_conformance.targets.target import Server
from adx_conformance.targets.translation import Translation
from adx_conformance.targets.workspace import Workspace
from adx_conformance.values import pointers
from adx_conformance.values.difference import compare, same
from adx_conformance.verdict import allowlist
from adx_conformance.verdict.judge import Judge, recorded_target
from canned import JSON, TARGETS

ENTRY = {
    "name": "f",
    "path": "/tmp/ws/f",
    "type": "file",
    "size": 1,
    "permissions": "644",
    "modified_time": 1.0,
}
documents = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | st.text("ab/~", max_size=2),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text("ab/~", max_size=2), inner, max_size=3)
    ),
)


@pytest.fixture
def judge(trial):
    """The new findings, as (check, pointer)."""
    return lambda steps, **answers: {
        (found.difference.check, found.difference.pointer) for found in trial(steps, **answers).new
    }


@given(documents, documents)
def test_compare_finds_a_difference_exactly_where_there_is_one(expected, got):
    differences = list(compare(expected, got, exact=True))
    assert bool(differences) == (repr(_sorted(expected)) != repr(_sorted(got)))
    for difference in differences:
        assert same(pointers.resolve(got, difference.pointer), difference.got)
        assert same(pointers.resolve(expected, difference.pointer), difference.expected)


def _sorted(value):
    if isinstance(value, dict):
        return {key: _sorted(value[key]) for key in sorted(value)}
    return [_sorted(item) for item in value] if isinstance(value, list) else value


def test_an_entry_hides_nothing_else_in_the_same_answer(judge):
    steps, right = [invoke("file.list", path=ROOT)], [(200, {"entries": [ENTRY], "error": None})]

    def listing(**changes):
        return [(200, {"entries": [ENTRY | changes], "error": None})]

    assert judge(steps, py=listing(permissions=None), execd=right) == set()
    assert judge(steps, py=listing(permissions=None, size=2), execd=right) == {("value", "/entries/0/size")}
    assert judge(steps, py=listing(permissions=644), execd=right) == {("schema", "/entries/0/permissions")}


def test_a_signal_must_be_the_same_signal(judge):
    steps, quiet = [invoke("process.exec", cmd="kill -9 $$")], {"stdout": "", "stderr": ""}
    right = [(200, quiet | {"exit_code": -1, "exit_signal": 9})]
    assert judge(steps, py=[(200, quiet | {"exit_code": -9})], execd=right) == set()
    assert judge(steps, py=[(200, quiet | {"exit_code": -15})], execd=right) == {("value", "/exit_code")}


def test_an_answer_that_must_break_off_may_not_be_whole(judge):
    steps = [msgspec.structs.replace(invoke("file.read", path="/tmp/ws/f"), expect=Expectation(cut=True))]
    assert judge(steps, py=[(200, {"data": "", "error": None})]) == {("status", "")}


@pytest.mark.parametrize(("launch", "wrong"), [(None, []), (print, ["/created_at_ms"])])
def test_only_a_server_that_the_harness_starts_must_have_its_clock(router, launch, wrong):
    step, target = (
        invoke("process.get", command_id="c"),
        msgspec.structs.replace(TARGETS["py"], launch=launch),
    )
    answer = Answer(status=200, json={"created_at_ms": int(time.time() - 1800) * 1000})
    exchange = Exchange(
        step=step, call=router.call(step.request), answer=answer, violations=[], sent=time.monotonic()
    )
    oracle = Invariants(Scenario(id="test", steps=[step]), target, None)
    ruling = oracle.judge(Turn(index=0, exchange=exchange, answer=answer))
    assert [found.pointer for found in ruling.differences] == wrong


def test_times_pids_and_wording_are_not_compared(judge):
    started = {"command_id": "a", "status": "RUNNING", "error": None, "error_code": None}
    steps = [
        invoke("process.start", command_id="a"),
        invoke("file.stat", path=ROOT),
        invoke("file.remove", path=ROOT),
    ]

    def answers(number):
        directory = ENTRY | {"type": "dir", "size": number, "modified_time": number, "error": None}
        return [(200, started | {"pid": number}), (200, directory), (400, {"error": f"words {number}"})]

    assert judge(steps, py=answers(5), execd=answers(6)) == set()


def test_after_an_allowlisted_change_of_state_only_the_schema_is_checked(judge):
    steps = [
        invoke("file.write", path="/tmp/ws/f", data="4", binary=True),
        invoke("file.read", path="/tmp/ws/f"),
    ]
    written = {"name": "f", "path": "/tmp/ws/f", "type": "file", "size": 0, "error": None}
    execd = [(200, written), (200, {"data": "", "error": None})]
    refused = 400, {"error": "bad hex"}
    assert judge(steps, py=[refused, (200, {"data": "old", "error": None})], execd=execd) == set()
    assert judge(steps, py=[refused, (200, {"data": 5, "error": None})], execd=execd) == {("schema", "/data")}


@pytest.mark.parametrize(
    ("request_", "places"),
    [
        (invoke("file.search", path=ROOT, depth=0).request, ["/args/depth"]),
        (invoke("file.search", path=ROOT, depth=2.0).request, []),
        (invoke("file.search", path=ROOT, pattern="中" * 342).request, ["/args/pattern"]),
        (invoke("file.write", path=ROOT, data="4", binary=True).request, ["/args/data"]),
        (invoke("file.read", path=ROOT, binary=1, other=1).request, ["/args/binary", "/args/other"]),
        (Request(json={"action": "file.read"}), ["/args/path"]),
        (Request(json={"action": "process.list"}), []),
        (Request(body_hex=b'{"action": "process.list"}'.hex()), []),
        (Request(body_hex=b'{"action": "process.list",}'.hex()), [""]),
        (Request(method="GET", path="/download?path=a&type=zip"), ["/query/type"]),
    ],
)
def test_a_request_is_judged_by_its_bytes(router, request_, places):
    assert sorted(violation.pointer for violation in violations(router.call(request_))) == places


def test_every_fault_in_the_recordings_is_a_listed_fault_of_execd(router):
    judge = Judge(router, ORACLES, allowlist.Allowlist(allowlist.load()), recorded_target())
    seen = [
        found
        for scenario in library.built_in().scenarios.values()
        if scenario.origin is Origin.RECORDED
        for found in judge.judge(scenario, router.calls(scenario), {}).observations
    ]
    assert len(seen) > 100
    assert [found.difference for found in seen if not found.matches] == []


def test_the_recordings_are_the_measured_ones(shared):
    ours = library.BUILT_IN[0].read_bytes().split(b"\n", 1)[1]
    assert ours == (shared / "execd/scenarios.jsonl").read_bytes()


@given(st.text(min_size=1, max_size=140) | st.text("a中", min_size=40, max_size=130))
def test_an_id_keeps_its_side_of_the_length_limit_and_comes_back(neutral):
    translation = Translation("/tmp/real/ws", "adx01234567-000001-", None, None, "")
    real = translation.real_request(invoke("process.get", command_id=neutral).request).json["args"][
        "command_id"
    ]
    assert (len(real.strip().encode()) <= 128) == (len(neutral.strip().encode()) <= 128)
    assert translation.prefix in real or not neutral.strip()
    echo = Reply(status=200, headers=JSON, body=msgspec.json.encode({"command_id": real}))
    assert translation.neutral_answer(echo).json == {"command_id": neutral}


def test_a_real_root_is_as_long_as_generation_assumes(router):
    server = Server(client=SimpleNamespace(token=None, url=""))
    root = Workspace(TARGETS["py"], server, router).translation.root
    assert len(root) == len(ROOT) + ROOT_GROWTH
    assert set(root) == set(ROOT)


paths = st.sampled_from(
    [*tree.TREE, "new", "new/below", "a.py/x", "to-dir/new", "a/again/z", "dangling/x", "loop/x"]
)


@settings(max_examples=60)
@given(st.lists(st.tuples(st.sampled_from(["write", "mkdir", "rename"]), paths, paths), max_size=8))
def test_the_model_agrees_with_the_kernel(moves):
    model = Filesystem(tree.TREE)
    with tempfile.TemporaryDirectory() as root:
        subprocess.run(tree.command(tuple(tree.TREE)), shell=True, cwd=root, check=True)

        def real_write(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(b"new")

        for verb, one, other in moves:
            modelled, real = {
                "write": (lambda a, _: model.write(a, b"new", None), lambda a, _: real_write(a)),
                "mkdir": (
                    lambda a, _: model.make_directories(a),
                    lambda a, _: a.mkdir(parents=True, exist_ok=True),
                ),
                "rename": (model.rename, os.rename),
            }[verb]
            assert _fails(modelled, f"{ROOT}/{one}", f"{ROOT}/{other}") == _fails(
                real, Path(root, one), Path(root, other)
            )
        found = {
            os.path.relpath(path := Path(folder, name), root): (
                os.readlink(path).encode()
                if path.is_symlink()
                else b""
                if path.is_dir()
                else path.read_bytes()
            )
            for folder, folders, files in os.walk(root)
            for name in folders + files
        }
    assert found == {name: node.data for name, node in model.nodes.items() if name}


def _fails(function, *args):
    try:
        function(*args)
    except (OSError, Refused):
        return True
    return False


@given(documents)
def test_no_answer_crashes_the_judge(trial, odd):
    fields = [
        "size",
        "stderr",
        "stdout_total_bytes",
        "pid",
        "entries",
        "processes",
        "command_id",
        "error",
        "exit_code",
    ]
    answers = [(200, dict.fromkeys(fields, odd) | {"status": "ok"})]
    steps = [invoke(name, path=ROOT) for name in ("file.list", "file.search")] + [
        invoke("process.exec"),
        invoke("process.list"),
    ]
    for step in steps:
        for origin in Origin.WRITTEN, Origin.GENERATED:
            assert trial([step], origin, py=answers, execd=answers).new


@pytest.mark.parametrize("schema", [{}, {"minimum": 1}, {"type": "string"}])
@pytest.mark.parametrize("part", ["json", "headers", "result"])
def test_a_field_that_is_absent_matches_no_schema(judge, part, schema):
    expect = Expectation(**{part: {"absent": {"$matches": schema}}})
    step = msgspec.structs.replace(invoke("file.exists", path=ROOT), expect=expect)
    found = {"json": ("value", "/absent"), "headers": ("header", "/absent"), "result": ("value", "/data")}
    assert judge([step], py=[(200, {"exists": True})]) == {found[part]}


@pytest.mark.parametrize("spelt", ["/tmp/ws/a%20b", "%2Ftmp%2Fws%2Fa+b", "/tmp/%77s/a%20b"])
def test_the_root_is_respelled_however_it_is_escaped(spelt):
    translation = Translation("/tmp/real/ws", "run-", None, None, "")
    assert (
        translation.real_request(Request(path=f"/upload?path={spelt}")).path
        == "/upload?path=/tmp/real/ws/a%20b"
    )
