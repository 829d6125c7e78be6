"""Requests and answers that are handled a piece at a time."""

import asyncio
import functools
import http.client
import json
import os
import resource
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adx_shim.actions.splitting import Splitter
from adx_shim.errors import ApiError
from adx_shim.guest import content
from adx_shim.http.budget import AnswerBudget, Budget
from dataplane_support import Workplace, workplace_fixture
from shim_process import ENVIRONMENTS, eventually, lowered

pytest_plugins = ["dataplane_support"]

seeded = settings(derandomize=True, max_examples=300, deadline=None, database=None)
texts = st.lists(st.sampled_from([*'a"\\\n\0é中😀,', "data", "ud83d"]), max_size=12).map("".join)
sizes = st.lists(st.integers(1, 20), min_size=1, max_size=5)


def cut(data, lengths):
    while data:
        lengths = [*lengths[1:], lengths[0]]
        yield data[: lengths[0]]
        data = data[lengths[0] :]


def through_a_splitter(body, lengths):
    split = Splitter()
    for part in cut(body, lengths):
        split.feed(part)
    split.finish()
    split.rejoin()
    return msgspec.json.decode(split.rest)


@seeded
@given(st.dictionaries(texts, texts, max_size=2), texts, st.booleans(), sizes)
def test_splitting_keeps_the_meaning_wherever_the_slices_end(others, data, ascii_only, lengths):
    document = {"before": others, "data": data, "after": [others, 1]}
    body = json.dumps(document, ensure_ascii=ascii_only, indent=3).encode()
    assert through_a_splitter(body, lengths) == document


@seeded
@given(st.lists(st.sampled_from([b"a", b'"', b"\\", b"\\ud83d", b"\\ude00", b"\n", b"\xe4", b"\xb8"])), sizes)
def test_splitting_refuses_just_what_is_not_json(parts, lengths):
    def outcome(decode, *arguments):
        try:
            return decode(b'{"data": "%b"}' % b"".join(parts), *arguments)
        except (ApiError, msgspec.DecodeError):
            return None

    assert outcome(through_a_splitter, lengths) == outcome(msgspec.json.decode)


@seeded
@given(st.lists(st.binary(max_size=4) | texts.map(str.encode) | st.just(b"plain" * 20)).map(b"".join), sizes)
def test_text_is_the_same_wherever_its_pieces_end(data, lengths):
    for pieces in (cut(data, lengths), [data]):
        assert json.loads(b'"%b"' % b"".join(content.as_text(pieces))) == data.decode(errors="replace")


def test_punctuation_in_a_string_is_no_value():
    document = {"cmd": ",[{" * 100_000}
    assert through_a_splitter(json.dumps(document).encode(), [10**6]) == document


def test_a_budget_serves_callers_in_turn():
    async def hold(name, size):
        async with budget.share(size):
            events.append(name)
            await asyncio.sleep(0.01)
            events.append(name.upper())

    async def main():
        await asyncio.gather(hold("a", 4), hold("b", 6), hold("c", 99), hold("d", 1))

    budget, events = Budget(10), []
    asyncio.run(main())
    assert "".join(events) == "abABcCdD"


@settings(seeded, max_examples=100)
@given(st.lists(st.tuples(st.lists(st.integers(1, 4), max_size=12), st.integers(0, 40)), max_size=20))
def test_answers_stay_within_their_budget_and_all_finish(answers):
    async def answer(pieces, slowness):
        with budget.collecting() as grow:
            for piece in pieces:
                await grow(piece)
                held.append(held[-1] + piece)
                await asyncio.sleep(0)
        with budget.sending(sum(pieces)):
            for _ in range(slowness):
                await asyncio.sleep(0)
        held.append(held[-1] - sum(pieces))

    async def main():
        await asyncio.wait_for(asyncio.gather(*(answer(*each) for each in answers)), 20)

    budget, held = AnswerBudget(10), [0]
    asyncio.run(main())
    assert max(held) <= 2 * 10 + max((sum(pieces) for pieces, _ in answers), default=0)


@pytest.fixture(scope="module")
def cramped_shim(tmp_path_factory, isolation):
    constants = {"ANSWER_BUDGET_BYTES": 2**21, "MAX_REPLAY_BYTES": 2**21, "SLOW_BODY_SECONDS": 0.1}
    with lowered(tmp_path_factory.mktemp("cramped"), isolation, **constants) as shim:
        yield shim


cramped = workplace_fixture("cramped_shim")


def spooled(shim):
    """How many files the shim holds open in its scratch directory."""
    links = map(os.path.realpath, Path(f"/proc/{shim.worker}/fd").iterdir())
    return sum(link.startswith(f"{shim.state}/scratch/") for link in links)


def body_of(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return json.load(response)


def test_an_unread_answer_holds_up_no_other(cramped):
    cramped.sh("seq 2500000 > f")
    text = cramped.sh("cat f")
    with cramped.unanswered("process.exec", "X-Request-Id: unread\r\n", cmd="cat f") as unread:
        assert unread.recv(1, socket.MSG_PEEK)
        patience = {"X-Request-Id": "large", "X-ADX-Processing-Timeout-Ms": "10000"}
        assert cramped.call("process.exec", headers=patience, cmd="cat f")["stdout"] == text
        assert spooled(cramped.shim) == 2
        assert body_of(unread)["stdout"] == text
    eventually(lambda: spooled(cramped.shim) == 1)  # The last one is kept for a retry.


@pytest.mark.parametrize("room", [resource.RLIM_INFINITY, 4_000_000])
def test_a_body_that_arrives_slowly_holds_up_no_other(cramped, room):
    """It is chunked, so it takes the whole budget. With less room, the disk refuses its second half."""

    def chunk(data):
        return b"%x\r\n%b\r\n" % (len(data), data)

    text = "".join(f'{number} "中"\n' for number in range(350_000))
    body = json.dumps({"action": "file.write", "args": {"data": text, "path": "slow"}}).encode()
    resource.prlimit(cramped.shim.worker, resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
    with cramped.raw("POST", "/invoke", "Transfer-Encoding: chunked\r\n", chunk(body[:3_000_000])) as slow:
        cramped.sh("sleep 0.2")
        cramped.call("file.write", headers={"X-ADX-Processing-Timeout-Ms": "10000"}, path="f", data=text)
        slow.sendall(chunk(body[3_000_000:]) + chunk(b""))
        assert body_of(slow)["error"] is None
    resource.prlimit(cramped.shim.worker, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert cramped.sh("cmp f slow && cat slow") == text


def test_a_slow_sender_that_leaves_frees_the_disk(cramped):
    before = spooled(cramped.shim)
    start = b'fffffff\r\n{"action": "file.write", "args": {"data": "' + b"x" * 3_000_000
    with cramped.raw("POST", "/invoke", "Transfer-Encoding: chunked\r\n", start):
        other = functools.partial(cramped.call, "file.write", path="f", data="x" * 2_000_000)
        eventually(lambda: other() and spooled(cramped.shim) > before)
    eventually(lambda: spooled(cramped.shim) == before)


def test_on_a_full_disk_a_large_answer_waits_until_an_unread_one_is_cut(tmp_path, isolation, request):
    shim = lowered(tmp_path, isolation, ANSWER_BUDGET_BYTES=2**20, DOWNLOAD_STALL_SECONDS=2).start()
    request.addfinalizer(shim.stop)
    sandbox = Workplace(shim)
    sandbox.sh("seq 2500000 > f")
    text = sandbox.sh("cat f")
    # Only the service is held to this, so its writes fail part of the way through a piece.
    resource.prlimit(sandbox.shim.worker, resource.RLIMIT_FSIZE, (3_000_000, 3_000_000))
    with (
        sandbox.unanswered("file.read", "X-Request-Id: unread\r\n", path="f") as unread,
        ThreadPoolExecutor() as pool,
    ):
        assert unread.recv(12) == b"HTTP/1.1 200"
        large = pool.submit(sandbox.answer, "process.exec", {"X-Request-Id": "large"}, cmd="cat f")
        assert sandbox.answer("process.exec", {"X-Request-Id": "small"}, cmd="true")[0] == 200
        assert large.result()[1]["stdout"] == text
        assert len(unread.makefile("rb").read()) < len(text)


def test_a_read_too_large_for_memory_runs_once_and_costs_no_small_answer(cramped):
    small = functools.partial(cramped.call, "process.exec", headers={"X-Request-Id": "small"}, cmd="echo $$")
    first = small()
    cramped.sh("mkfifo pipe; seq 700000 > pipe &")
    for _ in range(2):
        answer = cramped.call("file.read", headers={"X-Request-Id": "once"}, path="pipe")
        assert answer == {"data": "".join(f"{n}\n" for n in range(1, 700_001)), "error": None}
    assert small() == first


def test_a_retry_collects_what_a_read_took_from_a_fifo(py):
    py.sh("mkfifo pipe gate; (echo first; cat gate) > pipe &")
    identity = {"X-Request-Id": "once"}
    assert py.answer("file.read", identity | {"X-ADX-Processing-Timeout-Ms": "300"}, path="pipe")[0] == 504
    py.sh("echo second > gate")
    assert py.answer("file.read", identity, path="pipe") == (200, {"data": "first\nsecond\n", "error": None})


@pytest.mark.parametrize("headers", [{}, {"X-Request-Id": "kept"}])
def test_large_text_goes_in_and_comes_out(py, headers):
    def named(suffix):
        return {name: value + suffix for name, value in headers.items()}

    text = 'a "line" of 中😀\\\n' * 150_000
    for _ in range(2):
        py.invoke("file.write", named("write"), data=text, path="f", append=True)
    whole = text if headers else text * 2
    assert py.invoke("file.read", named("read"), path="f").json() == {"data": whole, "error": None}
    result = py.invoke("process.exec", named("exec"), cmd="cat f; cat f >&2; exit 3").json()
    assert result == {"stdout": whole, "stderr": whole, "exit_code": 3}
    other = py.invoke("file.write", named("write"), data=text + "!", path="f", append=True)
    assert other.status_code == (409 if headers else 200)


def test_every_action_with_data_takes_a_large_one(py):
    data = os.urandom(1_500_001).hex()
    assert py.call("file.write_chunk", path="f", data=data, offset=1)["bytes_written"] == 1_500_001
    assert py.call("file.read", path="f", binary=True)["data"] == f"00{data}"
    command = py.start("wc -c", want_stdin=True)
    py.call("process.send_stdin", command_id=command, data=data, eof=True)
    assert py.finish(command)["stdout"] == "3000002\n"
    elsewhere = py.call("process.exec", cmd="true", envs={"data": data})
    assert "Argument list too long" in elsewhere["stderr"]


def test_a_large_write_that_is_wrong_at_its_end_changes_nothing(py):
    py.sh("echo old > f")
    start = b'{"action": "file.write", "args": {"path": "f", "binary": true, "data": "' + b"00" * 1_500_000
    for end in (b'0"}}', b'zz"}}', b'\\x"}}', b'", "to": 1}}', b'"}', b""):
        assert py.post(start + end).status_code == 400, end
    assert py.sh("cat f") == "old\n"


def test_a_large_write_is_finished_for_a_caller_that_has_gone(py):
    py.sh("mkfifo pipe")
    with py.unanswered("file.write", path="pipe", data="x" * 8_000_000):
        reader = py.start("exec < pipe; touch opened; sleep 1.3; wc -c")
        eventually(lambda: py.exists("opened"))
    assert py.finish(reader)["stdout"] == "8000000\n"


def test_what_would_be_slow_to_decode_is_refused(py):
    for cmd, reason in [
        (b"[%b{}]" % (b"{}," * 300_000), "more than 100000 values"),
        (b'"%b"' % (b"x" * 2**25), "larger than 32 MiB"),
    ]:
        response = py.post(b'{"action": "process.exec", "args": {"cmd": %b}}' % cmd)
        assert (response.status_code, reason in response.text) == (413, True)
    assert py.post(b'{"action": "process.list"'.ljust(2**25 + 2**20) + b"}").status_code == 200


def test_a_create_that_would_be_slow_to_check_is_refused(py_shim):
    for body in ({"mounts": [{}] * 100_000}, {"extra_config": {"a": [dict.fromkeys("abc", 1)] * 25_000}}):
        response = py_shim.http.post(ENVIRONMENTS, json=body)
        assert (response.status_code, "more than 100000 values" in response.text) == (413, True)
