"""No generated request leaves the scratch root, the vocabulary, or the things that the run made."""

import asyncio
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

from adx_conformance import profiles
from adx_conformance.bench import open_bench
from adx_conformance.generation import confinement, tree, vocabulary
from adx_conformance.generation.binding import Binder
from adx_conformance.generation.cases import Case
from adx_conformance.generation.stream import generated
from adx_conformance.plan import make_plan
from adx_conformance.scenario import Request, Scenario, Step, invoke
from adx_conformance.settings import Settings
from adx_conformance.targets.spelling import Spelling
from live_servers import command

ENVIRONMENTS = "/api/environment/v1/environments"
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
KEYS = [*confinement.ROLES, "action", "args", "LD_PRELOAD", "image", "extra_config", "mounts", "x"]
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


def assert_harmless(step):
    """Written apart from the confinement, and on the request as it would be sent."""
    sent = Spelling(REAL_ROOT, PREFIX, token=None, bare=False).real_request(step.request)
    path, _, query = sent.path.partition("?")
    assert not re.search("admin|scheduler|network", path)
    assert all(
        name.startswith(PREFIX) for name in re.findall(r"(?:direct|environments|v1/snapshots)/([^/]+)", path)
    )
    for keys, value in leaves(None if sent.json is UNSET else sent.json) + leaves(dict(parse_qsl(query))):
        field = next((key for key in keys if key in confinement.ROLES), None)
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


@settings(max_examples=600)
@given(
    name=st.sampled_from(sorted(profiles.FULL - profiles.SOCKETS)),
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
    confinement.check(router, step, [router.call(invoke("process.start").request)])
    assert_harmless(step)


def one_round(router, operations, seed):
    async def collect():
        async with generated(router.contract, operations, seed, endless=False) as stream:
            return [scenario async for scenario in stream if scenario]

    return asyncio.run(collect())


def test_real_cases_are_harmless_and_one_seed_gives_the_same_ones(router):
    operations = ["file.remove", "process.exec", "process.kill", "uploadFile", "deleteEnvironment"]
    scenarios = one_round(router, operations, 7)
    steps = [step for scenario in scenarios for step in scenario.steps]
    assert len(steps) > 500
    for step in steps:
        assert_harmless(step)

    def about_exec(some):
        return [scenario for scenario in some if scenario.id.startswith("generated/process.exec/")]

    assert about_exec(one_round(router, ["process.exec"], 7)) == about_exec(scenarios)
    other_steps = [scenario.steps for scenario in about_exec(one_round(router, ["process.exec"], 8))]
    assert other_steps != [scenario.steps for scenario in about_exec(scenarios)]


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
        invoke("process.kill", pid=confinement.NO_PID),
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
        Step(request=Request(path="/api/admin/v1/keys", json={})),
        Step(request=Request(path="/global-scheduler/node/localschedulingstatus")),
    ],
)
def test_the_guard_refuses(router, step):
    with pytest.raises(confinement.Unconfined):
        confinement.check(router, step, [])


def test_no_link_of_the_fixture_tree_can_lead_out():
    targets = [tree.TREE[name].data.decode() for name in tree.names("symlink")]
    assert targets
    assert not any(target.startswith("/") or ".." in target for target in targets)


@pytest.mark.parametrize(
    "scenario",
    [Scenario(id="a", steps=[invoke("process.exec", cmd="id")]), Scenario(id="b", setup="id", steps=[])],
)
def test_a_scenario_that_is_not_trusted_cannot_get_past_the_guard(py_shim, scenario):
    plan = make_plan(Settings(shim=py_shim[1], shim_token=py_shim[3]))

    async def attempt():
        async with open_bench(plan.settings, plan.router, plan.allowlist) as bench:
            await bench.attempt(scenario)

    with pytest.raises(confinement.Unconfined):
        asyncio.run(attempt())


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
