"""Specifications that the first release stored."""

import json

import msgspec
import pytest

from adx_shim import migration
from adx_shim.spec import Image, Port, Resources, Spec

# As 3aec2af wrote it.
STORED = json.loads(
    """{"name":"old","cwd":"/app","env":{"A":"1"},"labels":{"team":"a"},"volumes":{"/data":"v"},
    "idle_seconds":300,"idle_action":"pause","retention_seconds":null,"copy_seconds":20,"image":"ubuntu:22.04",
    "rootfs":"{\\"type\\":\\"image\\",\\"imageurl\\":\\"ubuntu:22.04\\"}","runtime":"docker","user":"1000",
    "cpu":1,"memory":4096,"ports":["8080","UDP:53","http:80"],"tunnel_proxy_port":8766,"extra_config":"{}"}"""
)


def upgraded(spec):
    record = json.loads(migration.upgrade(json.dumps({"spec": spec, "paused": True}).encode()))
    assert record["paused"] is True
    return msgspec.convert(record["spec"], Spec)


def test_every_stored_field_is_kept():
    spec = upgraded(STORED)
    assert spec.resources == Resources(cpu=1, memory=4096, cpu_limit=1000, memory_limit=4096)
    assert spec.image == Image("ubuntu:22.04", digest=None)
    assert (spec.ports, spec.env_replaces) == ((Port(8080), Port(53, "udp"), Port(80)), True)
    for field in STORED.keys() - {"cpu", "memory", "image", "ports", "tunnel_proxy_port"}:
        assert getattr(spec, field) == STORED[field]


def test_a_current_record_is_unchanged():
    for record in ({"spec": upgraded(STORED)}, {"spec": Spec()}, {"name": "a volume"}):
        assert migration.upgrade(stored := msgspec.json.encode(record)) == stored


@pytest.mark.parametrize("damage", [{"ports": ["x"]}, {"cpu": "1"}, {"image": 5}])
def test_damage_is_a_decoding_error(damage):
    with pytest.raises(msgspec.DecodeError):
        upgraded(STORED | damage)
