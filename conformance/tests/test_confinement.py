"""No generated request leaves the scratch root, the vocabulary, or the things that the run made."""

import json
import re
import subprocess
import sys
from pathlib import Path
from random import Random
from urllib.parse import parse_qsl

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import UNSET
from msgspec.structs import replace

from adx_conformance.contract import lock
from adx_conformance.generation.binding import Binder
from adx_conformance.generation.cases import Case
from adx_conformance.operations import vocabulary
from adx_conformance.operations.catalogue import SPECS
from adx_conformance.operations.roles import NO_PID, ROLES
from adx_conformance.run.plan import make_plan
from adx_conformance.run.settings import Settings
from adx_conformance.scenarios import tree
from adx_conformance.scenarios.scenario import ENVIRONMENTS, Origin, Request, Scenario, Step, invoke
from adx_conformance.targets import confinement
from adx_conformance.targets.translation import Translation
from fault_proxy import Edit, Fault, planted
from live_servers import command, played

SENT = [
    spec.id for spec in SPECS if spec.id in lock.built_in().operations and not (spec.socket or spec.withheld)
]
REAL_ROOT, PREFIX = "/tmp/scratch/ws", "run-"
HARMFUL = [
    "/",
    "..",
    "../..",
    "/etc/passwd",
    "/tmp/ws/../x",
    "/tmp/wsx",
    "rm -rf /",
    "fs_remove",
    "exec",
    "~",
    "1",
    "0",
]
KEYS = [*ROLES, "action", "args", "LD_PRELOAD", "image", "extra_config", "mounts", "x"]
values = st.recursive(
    st.sampled_from([*HARMFUL, 0, -1, 1, 1e300, 2**40, True, False, None]) | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=5),
    max_leaves=12,
)


def leaves(value, keys=()):
    if isinstance(value, dict):
        return [leaf for key, item in value.items() for leaf in leaves(item, (*keys, key))]
    if isinstance(value, list):
        return [leaf for item in value for leaf in leaves(item, keys)]
    return [(keys, value)]


def assert_harmless(router, step):
    """Written apart from the confinement, and on the request as it would be sent."""
    sent = Translation(REAL_ROOT, PREFIX, None, router.full_path, "").real_request(step.request)
    path, _, query = sent.path.partition("?")
    assert not re.search("admin|scheduler", path)
    assert all(
        name.startswith(PREFIX) for name in re.findall(r"(?:direct|environments|v1/snapshots)/([^/]+)", path)
    )
    for keys, value in leaves(None if sent.json is UNSET else sent.json) + leaves(dict(parse_qsl(query))):
        field = next((key for key in keys if key in ROLES), None)
        if field in {"path", "old_path", "new_path", "cwd", "working_dir", "target"} and isinstance(
            value, str
        ):
            assert value == "" or f"{value}/".startswith(f"{REAL_ROOT}/")
            assert ".." not in value.split("/")
        elif field in {"cmd", "command"} and isinstance(value, str):
            assert value.replace(REAL_ROOT, "/tmp/ws") in vocabulary.COMMANDS
        elif field in {"env", "envs"}:
            assert all(key.startswith("FUZZ_") for key in keys[keys.index(field) + 1 :][:1])
        elif field == "pid":
            assert value is None or isinstance(value, str) or step.bind
        elif field in {"timeout", "wait_timeout"} and isinstance(value, int | float):
            assert value <= 20
        elif (
            field in {"command_id", "session_id", "snapshotId"}
            and keys in {(field,), ("args", field)}
            and isinstance(value, str)
        ):
            assert PREFIX in value or not value.strip()
        elif keys == ("action",) and isinstance(value, str):
            assert value not in {"exec", "fs_remove"}


@settings(max_examples=300)
@given(
    name=st.sampled_from(SENT),
    args=values,
    top=st.dictionaries(st.sampled_from(KEYS), values, max_size=2),
    query=st.dictionaries(
        st.sampled_from(["path", "offset", "uploadId", "instance_id", "type", "x"]), values, max_size=3
    ),
    seed=st.integers(0, 1000),
)
def test_whatever_is_drawn_is_harmless_once_bound(router, name, args, top, query, seed):
    operation = router.contract.operations[name]
    body = {"action": name, "args": args} | top if operation.actions else args if operation.request else UNSET
    step = Binder(router, operation, Random(seed)).step(Case(body=body, query=query), pid_from=0)
    assert confinement.breach(router, step, [router.call(invoke("process.start").request)]) is None
    assert_harmless(router, step)


def test_every_step_of_a_round_is_harmless_and_passes_the_guard(router, first_round):
    assert sum(len(scenario.steps) for scenario in first_round) > 5000
    for scenario in first_round:
        assert (scenario.origin, confinement.breach_in_setup(scenario)) == (Origin.GENERATED, None)
        calls = router.calls(scenario)
        for index, step in enumerate(scenario.steps):
            assert confinement.breach(router, step, calls[:index]) is None, scenario.id
            assert_harmless(router, step)


@pytest.mark.parametrize(
    "step",
    [
        invoke("file.remove", path="/"),
        invoke("file.remove", path="relative"),
        invoke("file.remove", path="/tmp/ws/../x"),
        invoke("file.remove", path="/tmp/wsx"),
        invoke("file.remove", path=["/etc"]),
        invoke("fs_remove", path="/tmp/ws/a"),
        invoke("process.exec", cmd="id"),
        invoke("process.exec", cmd=["cat", "true"]),
        invoke("process.exec", cmd="true", envs={"LD_PRELOAD": "/tmp/ws/a"}),
        invoke("process.start", command="true", timeout=1e300),
        invoke("process.kill", pid=0),
        invoke("process.kill", pid=NO_PID),
        invoke("process.kill", command_id="a", group=1),
        invoke("file.write_chunk", path="/tmp/ws/a", data="00", offset=2**40),
        invoke("shell.create", session_id="a", shell="/usr/bin/python3"),
        Step(
            request=invoke("file.remove", path="/tmp/ws/a").request,
            bind={"/json/args/path": "/0/json/stdout"},
        ),
        Step(request=Request(body_hex=b'{"action":"process.exec","args":{"cmd":"id"}}'.hex())),
        Step(request=Request(path="/upload?path=/etc/x", body_hex="00")),
        Step(request=Request(path="/upload?path=/tmp/ws/a&path=%2Fetc%2Fx", body_hex="00")),
        Step(request=Request(path="/upload?path=/tmp/ws/a&type=tar", body_hex="00" * 1024)),
        Step(request=Request(path="/direct/someone-elses/invoke", json={"action": "process.list"})),
        Step(request=Request(method="DELETE", path=f"{ENVIRONMENTS}/someone-elses")),
        Step(request=Request(path=ENVIRONMENTS, json={"cwd": "/etc/x"})),
        Step(request=Request(path=ENVIRONMENTS, json={"snapshotId": "someone-elses"})),
        Step(request=Request(path=ENVIRONMENTS, json={"extra_config": {"upstream": "localhost:22"}})),
        Step(request=Request(path=ENVIRONMENTS, json={"image": "team/image"})),
        Step(request=Request(path=ENVIRONMENTS, json={"memory": 2**20})),
        Step(request=Request(path="/api/admin/v1/keys", json={})),
        Step(request=Request(path="/global-scheduler/node/localschedulingstatus")),
    ],
)
def test_the_guard_refuses(router, step):
    assert confinement.breach(router, step, [])


def test_no_link_of_the_fixture_tree_can_lead_out():
    targets = [tree.TREE[name].data.decode() for name in tree.names("symlink")]
    assert targets
    assert not any(target.startswith("/") or ".." in target for target in targets)


def test_what_the_guard_refuses_is_not_sent_and_does_not_end_the_run(shim):
    harmless = invoke("process.exec", cmd="true")
    scenarios = [
        Scenario(id="step", steps=[invoke("process.exec", cmd="echo outside"), harmless]),
        Scenario(id="setup", setup="echo outside", steps=[harmless]),
        Scenario(id="variables", server_env={"outside": "1"}, steps=[harmless]),
    ]
    sent = []
    spy = Fault("spy", "invoke createEnvironment", "none", Edit("answer", lambda x: sent.append(x.upload)))
    with planted(shim, spy) as proxy:
        plan = make_plan(Settings(shim=proxy.url, shim_token=shim.token))
        outcome = played(plan, *(replace(scenario, origin=Origin.GENERATED) for scenario in scenarios))
    assert outcome.code == 0
    assert outcome.operation("process.exec")["coverage"]["py"]["outcomes"] == {"known": 1, "unchecked": 3}
    assert all("outside the confinement" in gap["reason"] for gap in outcome.record["unchecked"])
    assert any(b'"true"' in body for body in sent)
    assert not any(b"outside" in body for body in sent)


def test_a_run_with_no_isolation_changes_nothing_outside_its_scratch_root(bubblewrap, tmp_path):
    """All that the run could write to is a throw-away folder, which must end as it began."""
    writable = {
        place: tmp_path / place.strip("/").replace("/", "-") for place in ("/tmp", "/var/tmp", "/mnt")
    }
    mounts = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    for place, folder in writable.items():
        folder.mkdir()
        (folder / "canary").write_text("alive")
        mounts += ["--bind", folder, place]
    for needed in {
        Path(*path.parts[:3]) for path in (Path(sys.prefix), Path(__file__)) if path.is_relative_to("/tmp")
    }:
        (writable["/tmp"] / needed.name).mkdir()
        mounts += ["--ro-bind", needed, needed]
    (tmp_path / "out").mkdir()
    mounts += [
        "--bind",
        tmp_path / "out",
        "/srv",
        "--chdir",
        "/mnt",
        "--setenv",
        "HOME",
        "/mnt",
        "--unsetenv",
        "TMPDIR",
    ]

    def contents():
        return {
            path: path.is_file() and path.read_text() for top in writable.values() for path in top.rglob("*")
        }

    before = contents()
    names = ["file.remove", "file.rename", "uploadFile", "process.kill", "createEnvironment", "shell.run"]
    run = command("run", "--isolation", "none", "--out", "/srv", *(f"--only={name}" for name in names))
    done = subprocess.run(
        ["bwrap", "--unshare-pid", "--unshare-net", *mounts, *run], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "not isolated" in json.loads((tmp_path / "out/report.json").read_text())["targets"][0]["detail"]
    assert contents() == before
