"""Create requests, mapped to real `yr.InvokeOptions`."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adx_shim.dialect import DIALECTS
from adx_shim.engine import options
from adx_shim.http.creation import Creation

IMAGE = {"type": "image", "imageurl": "ubuntu"}
TMPFS = {"type": "tmpfs", "target": "/scratch"}
BIND = {"type": "bind", "target": "/data", "host_path": "/srv", "options": ["ro"]}
HOST_MOUNT = {"source": "/srv", "target": "/data", "readonly": True}
ALWAYS = {"lifecycle": "detached", "GRACEFUL_SHUTDOWN_TIME": "0"}


def mapped(body, sandboxed=True, dialect="py"):
    result = options.invoke_options(Creation(body, DIALECTS[dialect]).spec, "name", sandboxed, "trace-1")
    result.check_options_valid()
    result.check_options_range()
    return result


def extensions(body, **settings):
    found = mapped(body, **settings).custom_extensions
    assert {key: found.pop(key) for key in ALWAYS} == ALWAYS
    return {key: json.loads(text) if text[0] in "[{" else text for key, text in found.items()}


def refused(body):
    creation = Creation(body, DIALECTS["py"])
    restoring = "snapshotId" in body
    return [
        field for field, topic in creation.asked.items() if options.why_not(topic, creation.spec, restoring)
    ]


@pytest.mark.parametrize(
    ("body", "sizes"),
    [
        ({}, (1000, 0, 2048, 0)),
        ({"cpu": 500, "cpu_limit": 2000, "memory": 512, "mem_limit": 4096}, (500, 2000, 512, 4096)),
        ({"cpu_limit": 400, "mem_limit": 256}, (400, 400, 256, 256)),
    ],
)
def test_sizes(body, sizes):
    result = mapped(body)
    assert (result.cpu, result.cpu_limit, result.memory, result.mem_limit) == sizes
    assert not refused(body)


def test_what_the_shim_applies_is_kept_from_yr():
    body = {"env": {"PYTHONHOME": "/x"}, "cwd": "/ws", "ports": ["http:8080"], "idleTimeoutSeconds": 9}
    result = mapped(body | {"extra_config": {"upstream": "localhost:80"}, "scheduleTimeoutSeconds": 7})
    assert (result.env_vars, result.runtime_env, result.port_forwardings) == ({}, {}, [])
    assert (result.idle_timeout, result.schedule_timeout_ms, result.trace_id) == (-1, 7000, "trace-1")


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({}, {"rootfs": {}}),
        ({"image": "ubuntu"}, {"rootfs": IMAGE}),
        ({"rootfs": {"imageurl": "ubuntu"}}, {"rootfs": IMAGE}),
        ({"rootfs": {"type": "s3", "own": 1}}, {"rootfs": {"type": "s3", "own": 1}}),
        ({"rootfs": "as it is"}, {"rootfs": "as it is"}),
        ({"image": "ubuntu", "runtime": "runsc"}, {"rootfs": IMAGE | {"runtime": "runsc"}}),
        ({"image": "ubuntu", "mounts": [TMPFS, BIND]}, {"rootfs": IMAGE, "mounts": [TMPFS, BIND]}),
        ({"extra_config": {"working_dir": "/ws", "gpu": 1}}, {"rootfs": {}, "extra_config": {"gpu": 1}}),
        (
            {"image": "ubuntu", "runtime": "docker", "mounts": [BIND, HOST_MOUNT]},
            {"sandbox_type": "docker", "rootfs": IMAGE | {"mounts": [HOST_MOUNT, HOST_MOUNT]}},
        ),
        (
            {"runtime": "supervisor", "extra_config": {"user": "1000:1000"}},
            {"sandbox_type": "supervisor", "host_user": "1000:1000", "rootfs": {}},
        ),
    ],
)
def test_each_executor_gets_its_own_form(body, expected):
    assert extensions(body) == expected
    assert not refused(body)


def test_an_image_beside_a_rootfs_is_kept():
    body = {"image": "ubuntu", "rootfs": {"readonly": True}}
    assert extensions(body, dialect="execd") == {"rootfs": IMAGE | {"readonly": True}}


def test_without_isolation_a_sandbox_is_asked_for_only_by_the_request():
    assert extensions({}, sandboxed=False) == {}
    assert extensions({"image": "ubuntu"}, sandboxed=False) == {"rootfs": IMAGE}


@pytest.mark.parametrize(
    ("body", "fields"),
    [
        ({"xpu": "gpu:1"}, ["xpu"]),
        ({"cpu": 2**31}, ["cpu"]),
        ({"extra_config": {"user": "0"}}, ["extra_config.user"]),
        ({"runtime": "docker", "extra_config": {"gpu": 1}}, ["extra_config.gpu"]),
        ({"runtime": "supervisor", "image": "ubuntu"}, ["image"]),
        ({"rootfs": {"runtime": "docker", "readonly": True}}, ["rootfs.readonly"]),
        ({"runtime": "docker", "rootfs": {"type": "s3"}}, ["rootfs"]),
        ({"runtime": "docker", "mounts": [TMPFS]}, ["mounts"]),
        ({"runtime": "docker", "mounts": [BIND | {"options": ["noexec"]}]}, ["mounts"]),
        ({"mounts": [HOST_MOUNT]}, ["mounts"]),
        ({"mounts": [BIND | {"create_if_missing": True}]}, ["mounts"]),
        ({"snapshotId": "s", "memory": 512, "env": {"A": "1"}}, ["memory"]),
    ],
)
def test_what_the_executor_would_ignore_is_refused(body, fields):
    assert refused(body) == fields


@given(st.from_regex("[A-Za-z0-9-]{1,63}", fullmatch=True))
def test_an_instance_name_fits_and_never_repeats(identifier):
    name = options.instance_name(identifier)
    assert name.startswith(identifier[:20])
    assert len(f"{options.NAMESPACE}-{name}") <= 64
    assert name != options.instance_name(identifier)
