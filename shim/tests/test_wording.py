"""Our words for what msgspec refuses."""

from typing import Annotated, Literal

import msgspec
import pytest
from msgspec import Meta

from adx_shim.wording import DECODE_ERRORS, explain


class Mount(msgspec.Struct, forbid_unknown_fields=True):
    target: Annotated[str, Meta(min_length=1)]


class Request(msgspec.Struct, forbid_unknown_fields=True, rename="camel"):
    cpu: Annotated[int, Meta(ge=1, le=64)] = 1
    depth: int | float = 1
    idle_seconds: Annotated[float, Meta(ge=0)] = 0
    cmd: str | list[str] | msgspec.UnsetType = msgspec.UNSET
    env: dict[str, str] | None = None
    tags: Annotated[list[Annotated[str, Meta(max_length=2)]], Meta(max_length=2)] = []
    mode: Literal["a", "b"] = "a"
    name: Annotated[str, Meta(pattern="^x", description="a word that starts with x")] = "x"
    mounts: list[Mount] = []
    rest: msgspec.Raw = msgspec.Raw(b"0")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"[]", "the request body must be a JSON object"),
        (b"{", "the request body must be valid JSON: it ends too early"),
        (b"{x", "the request body must be valid JSON: it is malformed at byte 1"),
        (b'{"name": "\xff"}', "the request body must be valid JSON: it is not UTF-8"),
        (b'{"rest": ' + b"[" * 10**5, "the request body must be valid JSON: it is nested too deeply"),
        (b'{"cpu": "1"}', "cpu must be an integer"),
        (b'{"cpu": 0}', "cpu must be an integer of at least 1 and at most 64"),
        (b'{"depth": true}', "depth must be an integer"),
        (b'{"idleSeconds": null}', "idleSeconds must be a number"),
        (b'{"idleSeconds": -1}', "idleSeconds must be non-negative"),
        (b'{"idleSeconds": 1e999}', "idleSeconds is out of range"),
        (b'{"cmd": [1]}', "cmd must be a string or an array of strings"),
        (b'{"env": {"A": 1}}', "env must be an object containing string values"),
        (
            b'{"tags": ["abc"]}',
            "tags must be an array of at most 2 strings, each a string of at most 2 characters",
        ),
        (b'{"mode": "c"}', 'mode must be "a" or "b"'),
        (b'{"name": "y"}', "name must be a word that starts with x"),
        (b'{"mounts": [1]}', "mounts[0] must be an object"),
        (b'{"mounts": [{}]}', "mounts[0].target is required"),
        (b'{"mounts": [{"target": ""}]}', "mounts[0].target must be a non-empty string"),
        (b'{"mounts": [{"to": 1}]}', "unknown field mounts[0].to"),
        (b'{"%b": 1}' % (b"k" * 1000), f"unknown field {'k' * 100}..."),
    ],
    ids=lambda value: value[-40:] if isinstance(value, str) else "",
)
def test_each_refusal_names_the_field_and_what_it_must_be(body, message):
    with pytest.raises(DECODE_ERRORS) as caught:
        msgspec.json.decode(body, type=Request)
    assert explain(caught.value, Request) == message


def test_a_document_inside_another_is_named_from_the_top():
    with pytest.raises(msgspec.ValidationError) as caught:
        msgspec.convert({"target": 1}, Mount)
    assert explain(caught.value, Mount, "extra_config") == "extra_config.target must be a string"
