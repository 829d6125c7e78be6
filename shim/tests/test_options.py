"""Create requests, mapped to real `yr.InvokeOptions`."""

import asyncio
import json

import pytest
import yr

from adx_shim.dialect import PY
from adx_shim.engine.cluster import Cluster
from adx_shim.engine.options import invoke_options
from adx_shim.http.admission import Admission
from adx_shim.http.creation import Creation

MOUNTS = [{"type": "tmpfs", "target": "/scratch"}]


def mapped(**body):
    spec = Creation(body, PY).spec
    options = invoke_options(spec, spec.name, "trace-1")
    assert isinstance(options, yr.InvokeOptions)
    options.check_options_valid()
    return options


def unapplied(body):
    return asyncio.run(Admission(Creation(body, PY), Cluster(), ["all"]).complete()).unapplied


def ports(options):
    return [(forwarding.protocol, forwarding.port) for forwarding in options.port_forwardings]


def test_plain_fields():
    options = mapped(cpu=2000, memory=4096, env={"A": "1"}, runtime="supervisor", ports=["8080", "udp:53"])
    assert (options.cpu, options.memory, options.env_vars, options.trace_id) == (
        2000,
        4096,
        {"A": "1"},
        "trace-1",
    )
    assert options.custom_extensions == {"sandbox_type": "supervisor"}
    assert ports(options) == [("TCP", 8080), ("UDP", 53)]


def test_only_a_name_pins_the_namespace():
    assert (mapped(name="a").name, mapped(name="a").namespace) == ("a", "yr_defalut_namespace")
    assert not mapped().namespace


@pytest.mark.parametrize(
    ("body", "seconds"),
    [
        ({}, -1),
        ({"idle_timeout": 7}, 7),
        ({"idleTimeoutSeconds": 9, "idle_timeout": 7}, 9),
        ({"idleTimeoutSeconds": 0, "idle_timeout": 7}, -1),
        ({"idleTimeoutSeconds": 9, "idleAction": "pause"}, -1),
    ],
)
def test_idle_timeout(body, seconds):
    assert mapped(**body).idle_timeout == seconds


@pytest.mark.parametrize(
    ("body", "rootfs"),
    [
        ({"image": "ubuntu"}, {"type": "image", "imageurl": "ubuntu"}),
        ({"image": "ubuntu", "mounts": MOUNTS}, {"type": "image", "imageurl": "ubuntu", "mounts": MOUNTS}),
        ({"rootfs": {"type": "s3", "own": 1}, "mounts": MOUNTS}, {"type": "s3", "own": 1, "mounts": MOUNTS}),
    ],
)
def test_rootfs_is_assembled(body, rootfs):
    assert json.loads(mapped(**body).custom_extensions["rootfs"]) == rootfs


def test_a_string_rootfs_is_unchanged_and_an_empty_one_is_none():
    assert mapped(rootfs="{ as is").custom_extensions == {"rootfs": "{ as is"}
    assert mapped(rootfs={}).custom_extensions == {}


def test_three_extra_keys_are_lifted_and_the_rest_passes():
    extra = {"upstream": "localhost:80", "working_dir": "/ws", "user": "1000:1000", "gpu": {"n": 1}}
    options = mapped(runtime="docker", extra_config=extra)
    assert options.runtime_env == {"working_dir": "/ws"}
    assert options.custom_extensions["host_user"] == "1000:1000"
    assert json.loads(options.custom_extensions["extra_config"]) == {"gpu": {"n": 1}}
    assert ports(options) == [("TCP", 8765)]


@pytest.mark.parametrize(
    ("tunnel", "forwarded"),
    [({"enabled": True, "proxyPort": 9000}, [("TCP", 8999)]), ({"enabled": False}, [])],
)
def test_the_tunnel(tunnel, forwarded):
    assert ports(mapped(tunnel=tunnel, extra_config={"upstream": "localhost:80"})) == forwarded


def test_a_cluster_applies_all_but_the_tunnel_and_the_platforms_fields():
    body = {"image": "i", "cpu": 1, "xpu": "gpu:1", "extra_config": {"upstream": "localhost:80", "user": "0"}}
    assert unapplied(body) == ["extra_config.upstream", "xpu"]


def test_a_snapshot_sets_the_other_fields_aside():
    body = {"snapshotId": "s", "image": "i", "env": {"A": "1"}, "rootfs": "r"}
    assert unapplied(body) == ["env", "image", "rootfs"]
