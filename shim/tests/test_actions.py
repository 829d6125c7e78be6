"""The invoke envelope, request ids, and process.exec."""

import json
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from adx_shim.actions.base import ACTIONS, InvalidRequest
from adx_shim.actions.request import parse
from adx_shim.dialect import PY
from shim_process import ENVIRONMENTS, eventually

pytest_plugins = ["dataplane_support"]

INVALID = [
    b"",
    b"[]",
    b"{",
    b'\xef\xbb\xbf{"action": "process.list"}',
    b'{"args": {}}',
    b'{"action": "no.such"}',
    b'{"action": "PROCESS.LIST"}',
    b'{"action": "fs_read", "args": {"path": "a"}}',
    b'{"action": "process.list", "extra": 1}',
    b'{"action": "process.list", "args": null}',
    b'{"action": "process.list", "requestId": 7}',
    b'{"action": "file.read", "args": {"path": "\xff"}}',
    b'{"action": "file.read", "args": {"path": "\\ud800"}}',
    b'{"action": "process.exec", "args": {"cmd": "true", "timeout": 1e999}}',
    b'{"action": "file.search"}',
    *(
        json.dumps({"action": action, "args": args}).encode()
        for action, args in [
            ("process.exec", {"cmd": 1}),
            ("process.exec", {"cmd": "true", "timeout": -1}),
            ("process.exec", {"cmd": "true", "timeout": None}),
            ("process.exec", {"cmd": "true", "timeout": True}),
            ("process.exec", {"cmd": "true", "envs": {"A": 1}}),
            ("process.start", {"command_id": "a/b"}),
            ("process.start", {"command_id": "a\n"}),
            ("process.start", {"working_dir": "/"}),
            ("process.get", {}),
            ("process.get", {"pid": 2**63}),
            ("file.read", {}),
            ("file.read", {"path": ""}),
            ("file.read", {"path": "a", "binary": "yes"}),
            ("file.write", {"path": "a"}),
            ("file.write", {"path": "a", "data": "4 1", "binary": True}),
            ("file.write_chunk", {"path": "a", "data": "中4"}),
            ("file.read_chunk", {"path": "a", "limit": 0}),
            ("file.list", {"path": ".", "depth": 1.5}),
            ("file.search", {"path": "中" * 1366}),
            ("file.search", {"path": ".", "pattern": "中" * 342}),
            ("file.search", {"path": ".", "pattern": "[z-a]"}),
            ("file.search", {"path": ".", "exclude_patterns": ["a"] * 65}),
            ("file.search", {"path": ".", "max_entries": "1"}),
            ("shell.run", {"session_id": "s"}),
        ]
    ),
]


def test_invalid_requests_are_400_and_change_nothing(either):
    for body in INVALID:
        response = either.post(body)
        assert (response.status_code, bool(response.json()["error"])) == (400, True), body
    assert either.call("file.list", path=".")["entries"] == []


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({}, "action is required"),
        ({"action": "no.such"}, "unsupported action: no.such"),
        ({"action": "file.read", "args": []}, "args must be an object"),
        ({"action": "file.read", "args": {}}, "path is required"),
        ({"action": "file.list", "args": {"path": "a", "depth": "1"}}, "depth must be an integer"),
        ({"action": "file.stat", "args": {"path": "a", "to": 1}}, "unknown field to"),
        ({"action": "process.exec", "args": {"cmd": "a", "timeout": -1}}, "timeout must be non-negative"),
        (
            {"action": "process.start", "args": {"command_id": "/"}},
            "command_id must be 1 to 128 of A-Z a-z 0-9 . _ : -",
        ),
    ],
)
def test_a_refusal_names_the_field(request_, message):
    with pytest.raises(InvalidRequest) as refusal:
        parse(json.dumps(request_).encode(), PY)
    assert str(refusal.value) == message


def test_every_name_is_served_and_fails_in_its_own_shape_without_args(execd):
    assert len(ACTIONS) == 35
    answers = {}
    for action in ACTIONS:
        response = execd.post(json.dumps({"action": action}))
        assert response.status_code < 500
        assert "unsupported" not in response.text
        answers[action] = (response.status_code, response.json() | {"error": ...})
    for action, status, fields in [
        ("file.read", 400, {"data": None}),
        ("file.write", 400, {"name": "", "path": "", "type": "", "size": 0}),
        ("file.list", 400, {"entries": [], "error_code": "FILE_NOT_FOUND"}),
        ("file.exists", 400, {}),
        ("process.get", 404, {"status": "error", "error_code": "COMMAND_NOT_FOUND"}),
    ]:
        assert answers[action] == (status, fields | {"error": ...})


def test_the_refusals_that_the_next_contract_names(either):
    for action, args in [("process.exec", {"timeout": "1"}), ("file.list", {"path": ""})]:
        assert either.answer(action, **args)[1].get("error_code") == (
            None if either.py else "INVALID_ARGUMENT"
        )
    assert either.answer("file.mkdir", path="d", recursive=None)[1]["error_code"] == "INVALID_ARGUMENT"


def test_a_command_may_be_longer_than_linux_lets_an_argument_be(py):
    for size in (2**17 - 1, 2**17, 3_000_000):
        script = 'cat; echo "$0 $#"; exit 3\n: '.ljust(size, "a")
        assert py.call("process.exec", cmd=script) == {"stdout": "/bin/sh 0\n", "stderr": "", "exit_code": 3}
    command = py.start(f": {'中' * 50_000}; cat", want_stdin=True)
    py.call("process.send_stdin", command_id=command, data="heard", eof=True)
    assert py.finish(command)["stdout"] == "heard"
    assert py.call("process.exec", cmd="true \0" + "a" * 2**17)["exit_code"] == -1


def test_health_and_an_unknown_environment(either):
    assert either.shim.http.get(f"{either.direct}/healthz").json() == {"status": "ok"}
    response = either.shim.http.post("/direct/nobody/invoke", json={"action": "process.list"})
    assert response.status_code == 404
    assert response.json()["error_code"]


def test_a_health_check_does_not_resume_a_paused_environment(py):
    py.operate("pause", {})
    py.shim.http.get(f"{py.direct}/healthz")
    assert py.status == "paused"


def test_the_examples_of_the_manual_print_what_it_shows(py_shim, pytestconfig, tmp_path):
    page = (pytestconfig.rootpath / "docs/data-plane.md").read_text()
    script = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).replace(
        "127.0.0.1:8700", py_shim.address
    )
    shown = re.findall(r"^# (.*)", script, re.MULTILINE)
    script = re.sub(r"^# .*", "echo", script, flags=re.MULTILINE)
    printed = subprocess.check_output(
        ["sh", "-ec", script], cwd=tmp_path, env={"PATH": os.environ["PATH"]}, text=True
    )
    py_shim.http.delete(f"{ENVIRONMENTS}/demo")
    assert printed.splitlines() == shown != []


def test_the_design_example(py):
    request = {"action": "process.exec", "args": {"cmd": "ls -la", "cwd": py.root, "timeout": 300}}
    result = py.post(json.dumps(request | {"requestId": "invoke-001"})).json()
    assert result.pop("stdout").startswith("total ")
    assert result == {"stderr": "", "exit_code": 0}


def test_of_two_parallel_fields_the_first_wins(either):
    either.sh("mkdir first second")
    script = 'echo "${PWD##*/} $A$B"'
    first = {"cmd": script, "cwd": "first", "envs": {"A": "a"}}
    second = {"command": script, "working_dir": "second", "env": {"B": "b"}}
    assert either.call("process.exec", **first, **second | {"command": "false"})["stdout"] == "first a\n"
    assert either.call("process.run", **second)["stdout"] == "second b\n"
    assert either.call("process.exec", **second, cwd=None, envs=None)["stdout"] == "second \n"


def test_variables_replace_or_merge(either):
    result = either.call("process.exec", cmd='echo "$A ${HOME:+home}"', envs={"A": "1"})
    assert result["stdout"] == ("1 \n" if either.py else "1 home\n")


def test_an_array_runs_without_a_shell_in_py_only(py, execd):
    assert py.call("process.exec", cmd=["echo", "$HOME; *"])["stdout"] == "$HOME; *\n"
    for broken in ([], ["echo", 1], ["no-such-program"]):
        result = py.call("process.exec", cmd=broken)
        assert (result["exit_code"], bool(result["stderr"])) == (-1, True)
    assert execd.invoke("process.exec", cmd=["true"]).status_code == 400


def test_an_empty_command(py, execd):
    for args in ({}, {"cmd": ""}, {"cmd": "", "command": "false"}):
        assert py.invoke("process.exec", **args).status_code == 400
        assert execd.call("process.exec", **args)["exit_code"] == 0


def test_death_by_signal(py, execd):
    quiet = {"stdout": "", "stderr": ""}
    assert py.call("process.exec", cmd="kill -HUP $$") == quiet | {"exit_code": -1}
    assert py.call("process.exec", cmd="kill -INT $$") == quiet | {"exit_code": -2}
    assert execd.call("process.exec", cmd="kill -TERM $$") == quiet | {"exit_code": -1, "exit_signal": 15}
    assert execd.call("process.exec", cmd="exit 137") == quiet | {"exit_code": 137, "exit_signal": None}


def test_a_failure_to_start_has_no_signal_key(either):
    for args in ({"cwd": "missing"}, {"envs": {"ADX_X": "1"}}, {"envs": {"A": "\0"}}):
        result = either.call("process.exec", cmd="true", **args)
        assert result.pop("stderr")
        assert result == {"stdout": "", "exit_code": -1}
    assert not either.exists("missing")


def test_invalid_utf8_loses_nothing_else(either):
    result = either.call("process.exec", cmd=r"printf 'a\377b\r\n\0'; exit 3")
    assert (result["stdout"], result["exit_code"]) == ("a\ufffdb\r\n\0", 3)


def test_a_timeout_kills_the_whole_group(either):
    either.sh("mkfifo gate")
    script = "(cat gate; touch late) & echo $!; wait"
    result = either.call("process.exec", cmd=script, timeout=0.5)
    assert (result["exit_code"], result.get("exit_signal")) == (-1, None if either.py else 9)
    eventually(lambda: either.call("process.exec", cmd=f"kill -0 {result['stdout']}")["exit_code"])
    assert not either.exists("late")


def test_timeouts_at_both_extremes(either):
    assert "timed out" in either.call("process.exec", cmd="true", timeout=0)["stderr"]
    assert either.call("process.exec", cmd="true", timeout=1e300)["exit_code"] == 0


def test_background_children_are_not_waited_for_and_can_still_write(py):
    assert py.sh("mkfifo gate; (cat gate; echo more && touch survived) & echo up") == "up\n"
    assert py.sh("echo next; echo > gate") == "next\n"
    eventually(lambda: py.exists("survived"))


def test_a_command_gets_empty_stdin_and_no_stray_descriptor(py):
    assert py.sh("cat") == ""
    assert py.sh("ls /proc/$$/fd").split() == ["0", "1", "2"]


def test_request_ids_replay_from_any_place_in_order_of_precedence(either):
    def count(body_id=None, **headers):
        request = {"action": "process.exec", "args": {"cmd": "echo >> runs; wc -l < runs"}}
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        response = either.post(
            json.dumps(request | ({} if body_id is None else {"requestId": body_id})), **named
        )
        return int(response.json()["stdout"])

    assert [count("a"), count(" a "), count(X_Request_Id="a"), count("b", X_ADX_Request_ID="a")] == [1] * 4
    assert count("a", X_Request_Id="b") == count(X_ADX_Request_ID="b", X_Request_Id="a") == 2
    assert [count(), count(""), count(""), count("a", X_ADX_Request_ID="")] == [3, 4, 5, 6]
    assert [count("x" * 129), count("x" * 129)] == [7, 8]
    assert either.invoke("process.list", {"X-ADX-Request-ID": "a"}).status_code == 409
    assert either.invoke("process.list", {"X-ADX-Request-ID": "x" * 129}).status_code == 400


def test_concurrent_duplicates_run_once_and_environments_share_no_ids(py):
    def send(sandbox):
        script = "sleep 0.2; echo >> runs"
        return sandbox.invoke("process.exec", {"X-ADX-Request-ID": "same"}, cmd=script).status_code

    with py.shim.create() as other, ThreadPoolExecutor(8) as pool:
        assert set(pool.map(send, [py, other] * 4)) == {200}
        assert py.sh("cat runs") == other.sh("cat runs") == "\n"


def test_the_processing_deadline_ends_the_wait_and_a_retry_finds_the_answer(py):
    identity, script = {"X-ADX-Request-ID": "slow"}, "echo >> runs; cat gate"
    py.sh("mkfifo gate")
    status, body = py.answer("process.exec", identity | {"X-ADX-Processing-Timeout-Ms": "200"}, cmd=script)
    assert (status, body["error"]["code"]) == (504, "PROCESSING_DEADLINE_EXCEEDED")
    py.sh("echo through > gate")
    assert py.answer("process.exec", identity, cmd=script)[1]["stdout"] == "through\n"
    assert py.sh("cat runs") == "\n"


@pytest.mark.parametrize("value", ["0", "-1", "1.5", "86400001", "soon", ""])
def test_a_bad_processing_deadline(py, value):
    assert py.invoke("process.list", {"X-ADX-Processing-Timeout-Ms": value}).status_code == 400
