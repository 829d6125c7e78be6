"""The judging logic, on answers that no server is needed for."""

import os
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adx_conformance import allowlist, library
from adx_conformance.calls import violations
from adx_conformance.checks.difference import compare, same
from adx_conformance.checks.judge import Judge
from adx_conformance.generation import tree
from adx_conformance.model.filesystem import Filesystem, Refused
from adx_conformance.needs import needs_of
from adx_conformance.plan import make_plan
from adx_conformance.scenario import ROOT, ROOT_GROWTH, Answer, Request, Step, TrustedScenario, invoke
from adx_conformance.settings import Settings
from adx_conformance.targets.client import Reply
from adx_conformance.targets.spelling import Spelling
from adx_conformance.targets.target import Target
from adx_conformance.targets.workspace import Workspace, recorded
from adx_conformance.values import pointers
from adx_conformance.values.errors import CannotRun

JSON = {"content-type": "application/json"}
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
def judge(router):
    """The new findings, as (check, pointer), when py and execd give these (status, body) to these steps."""
    entries = allowlist.Allowlist(allowlist.load())

    def new(steps, **answers):
        playbacks = {}
        for name, given_answers in answers.items():
            answered = [
                Step(request=step.request, response=Answer(status=status, headers=JSON, json=body))
                for step, (status, body) in zip(steps, given_answers, strict=True)
            ]
            played = TrustedScenario(id="test", steps=answered)
            playbacks[name] = recorded(played, router.calls(played))
        seen = Judge(TrustedScenario(id="test", steps=steps), entries).judge(playbacks).observations
        return {(found.difference.check, found.difference.pointer) for found in seen if not found.matches}

    return new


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
    entries = allowlist.Allowlist(allowlist.load())
    seen = [
        found
        for scenario in library.recordings().scenarios
        for found in Judge(scenario, entries)
        .judge({"execd": recorded(scenario, router.calls(scenario))})
        .observations
    ]
    assert len(seen) > 100
    assert [found.difference for found in seen if not found.matches] == []


def test_the_recordings_are_the_measured_ones(shared):
    ours = library.BUILT_IN_RECORDINGS.read_bytes().split(b"\n", 1)[1]
    assert ours == (shared / "execd/scenarios.jsonl").read_bytes()


@given(st.text(min_size=1, max_size=140) | st.text("a中", min_size=40, max_size=130))
def test_an_id_keeps_its_side_of_the_length_limit_and_comes_back(neutral):
    spelling = Spelling("/tmp/real/ws", "adx01234567-000001-", token=None, bare=True)
    real = spelling.real_request(invoke("process.get", command_id=neutral).request).json["args"]["command_id"]
    assert (len(real.strip().encode()) <= 128) == (len(neutral.strip().encode()) <= 128)
    assert spelling.prefix in real or not neutral.strip()
    echo = Reply(status=200, headers=JSON, body=msgspec.json.encode({"command_id": real}))
    assert spelling.neutral_answer(echo).json == {"command_id": neutral}


def test_a_real_root_is_as_long_as_generation_assumes(router):
    root = Workspace(Target("py", SimpleNamespace(token=None)), router).spelling.root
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
        subprocess.run(tree.SETUP, shell=True, cwd=root, check=True)

        def real_write(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(b"new")

        for verb, one, other in moves:
            modelled, real = {
                "write": (lambda a, _: model.write(a, b"new"), lambda a, _: real_write(a)),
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


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (("check: schema", "check: scheme"), r"known.yaml:\d+.*scheme"),
        (("check: schema", "check: no-answer"), "hangs"),
        (("value: null", "value: {type: nothing}"), "not a JSON Schema"),
        (("value: null", "value: {tpye: string}"), "known.yaml:9: .*'tpye'"),
        (("value: null", "value: {not: {name: f}}"), "'name'.*const"),
        (("value: null", "value: {$ref: '#/nowhere'}"), "not a JSON Schema"),
        (("negative_of:", "negativ_of:"), "negativ_of"),
        (("negative_of: /reference/json/exit_signal", "negative_of: 9"), "no exchange has 9"),
        (("/answer/json/scanned_entries", "/answer/scanned_entries"), "no exchange has /answer/scanned"),
        (("[file.list, file.search]", "[file.lsit]"), "permissions-null.*file.lsit.*try file.list"),
        (("[process.exec], check", "[process.run], check"), "alias; write process.exec"),
        (("proof: divergence/no-408", "proof: divergence/408"), "try divergence/no-408"),
        (("format: 1", "format: 2"), "format 2 is newer"),
        (("name: no-408", "name: permissions-null"), "also in"),
        (("    reason: A search validates `timeout_ms`", "    #"), "reason"),
    ],
)
def test_a_broken_allowlist_is_refused_with_the_cause(tmp_path, change, complaint):
    path = tmp_path / "known.yaml"
    path.write_text((library.FIXTURES / "allowlist/known.yaml").read_text().replace(*change))
    with pytest.raises(CannotRun, match=complaint):
        make_plan(Settings(allowlist=(path,)))


def write_entries(path, names, target="py"):
    """Entries as copied from one another, whose proofs differ and have one id."""
    sign = {"operations": ["file.stat"], "check": "schema", "pointer": "/size", "value": None}
    entries = [
        {"name": name, "target": target, "reason": "Copied.", "signs": [sign]}
        | {"proof": {"id": "mine", "steps": [invoke("file.stat", path=f"{ROOT}/{name}")]}}
        for name in names
    ]
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(msgspec.json.encode({"format": 1, "entries": entries}))
    return path


def test_every_proof_runs_though_ids_and_file_names_repeat(tmp_path):
    files = write_entries(tmp_path / "one/mine.json", "ab"), write_entries(tmp_path / "two/mine.json", "c")
    plan = make_plan(Settings(allowlist=files))
    played = [plan.scenarios[plan.proofs[name].id] for name in "abc"]
    assert [proof.steps[0].request.json["args"]["path"] for proof in played] == [f"{ROOT}/{n}" for n in "abc"]


def test_the_shims_dialect_leaves_entries_about_execd_alone(tmp_path):
    files = write_entries(tmp_path / "ours.json", "a"), write_entries(tmp_path / "theirs.json", "b", "execd")
    assert make_plan(Settings(allowlist=files, dialect="execd")).proofs.keys() & {"a", "b"} == {"b"}


def test_only_takes_a_glob_of_what_is_declared():
    plan = make_plan(Settings(only=("*Environment", "file.r*"), profile="core"))
    assert plan.selected == ["createEnvironment", "deleteEnvironment", "file.read"]


def test_a_run_can_be_held_to_a_pin_of_ones_own(shared):
    following = (str(shared / "contract/next"),)
    assert make_plan(Settings(contract=following)).drift
    assert not make_plan(Settings(contract=following, base=following)).drift


@pytest.mark.parametrize(
    ("setup", "command", "needs"),
    [
        ("", "echo 'a; ls *' >/tmp/ws/f; sleep 1 & cat /tmp/ws/f 2>&1; exit $?", set()),
        ("", "echo a >f", {"cwd", "variables"}),
        ("", "echo *", {"cwd"}),
        ("", "echo $USER", {"variables"}),
        ("", "cp /tmp/ws/a b", {"cwd", "variables"}),
        ("", "cat notes", {"cwd", "variables"}),
        ("", "find -type f", {"cwd", "variables"}),
        ("", 'echo "$(du)"', {"cwd", "variables"}),
        ("", "sh -c 'tar cf out.tar /tmp/ws'", {"cwd", "variables"}),
        ("touch f; chmod a-r f", "cat /tmp/ws/f", {"unprivileged"}),
        ("touch f; chmod 0200 f", "cat /tmp/ws/f", {"unprivileged"}),
        ("ln -sf /tmp/ws/a b", "true", {"exact-root"}),
    ],
)
def test_what_an_unseen_recording_needs(router, setup, command, needs):
    step = Step(request=invoke("process.exec", cmd=command).request, response=Answer(status=200))
    scenario = TrustedScenario(id="unseen", setup=setup, steps=[step])
    assert needs_of(scenario, router.calls(scenario)) == needs


@pytest.mark.parametrize(
    ("step", "complaint"),
    [
        ({"request": {"body_hex": "7"}}, "body_hex"),
        ({"response": {"status": 200, "body_hex": "zz"}}, "body_hex"),
        ({"request": {"body_hex": "7b", "headers": {"Transfer-Encoding": "chunked"}}}, "base 16"),
        ({"request": {"headers": {"A": "b\r\nC: d"}}}, "cannot be sent"),
        ({"request": {"path": "/a b"}}, "path"),
        ({"bind": {"/json/no/pid": "/0/json/pid"}}, "/json/no/pid"),
        ({"expect": {"json": {"a": {"$matches": {"type": "nothing"}}}}}, "not a JSON Schema"),
    ],
)
def test_a_scenario_that_cannot_be_played_is_refused_with_its_line(tmp_path, step, complaint):
    path = tmp_path / "bad.jsonl"
    path.write_bytes(
        msgspec.json.encode({"id": "a", "steps": [{"request": {}, "response": {"status": 200}} | step]})
    )
    with pytest.raises(CannotRun, match=f"bad.jsonl:1: .*{complaint}"):
        library.recordings(path)


@given(documents)
def test_no_answer_crashes_the_judge(router, odd):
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
    answer = Answer(status=200, headers=JSON, json=dict.fromkeys(fields, odd) | {"status": "ok"})
    steps = [invoke(name, path=ROOT) for name in ("file.list", "file.search")] + [
        invoke("process.exec"),
        invoke("process.list"),
    ]
    for step in steps:
        scenario = TrustedScenario(id="odd", steps=[Step(request=step.request, response=answer)])
        playbacks = dict.fromkeys(["py", "execd"], recorded(scenario, router.calls(scenario)))
        assert Judge(scenario, allowlist.Allowlist([])).judge(playbacks).observations


@pytest.mark.parametrize("spelt", ["/tmp/ws/a%20b", "%2Ftmp%2Fws%2Fa+b", "/tmp/%77s/a%20b"])
def test_the_root_is_respelled_however_it_is_escaped(spelt):
    spelling = Spelling("/tmp/real/ws", "run-", token=None, bare=True)
    assert (
        spelling.real_request(Request(path=f"/upload?path={spelt}")).path == "/upload?path=/tmp/real/ws/a%20b"
    )


def test_recordings_load_as_people_save_them(tmp_path):
    lines = library.BUILT_IN_RECORDINGS.read_text().split("\n")[:4]
    path = tmp_path / "some.jsonl"
    path.write_bytes(("\ufeff" + "\r\n\r\n".join(lines)).encode())
    assert library.recordings(path).scenarios == library.recordings().scenarios[:3]
    path.write_text("\n".join(lines)[:-20])
    with pytest.raises(CannotRun, match=r"some\.jsonl:4: .*truncated"):
        library.recordings(path)
