"""A target that is down, refuses us, hangs, dies or never ends gives a bounded, clear result, and no pass."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import urllib.request

import pytest
from aiohttp import web

from live_servers import command, gate, only, processes_marked, running_shim, serving, wait_for

NOT_FOUND = {
    "code": 404,
    "message": "none",
    "error": {"code": "NOT_FOUND", "retry": "never", "outcome": "terminal", "requestId": "a"},
}


def bare(invoke):
    async def handler(request):
        if request.path == "/invoke":
            return await invoke(request)
        return web.json_response({"error": "not found"}, status=404)

    return handler


def test_down(tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        outcome = gate("--shim", f"http://127.0.0.1:{unused.getsockname()[1]}", out=tmp_path)
    assert (outcome.code, "does not answer" in outcome.text) == (2, True)


def test_a_run_that_cannot_start_leaves_no_older_pass_behind(py_shim, tmp_path):
    (tmp_path / "report.json").write_text('{"verdict": "pass"}')
    outcome = gate(*py_shim[:3], "a-wrong-token", out=tmp_path)
    assert (outcome.code, "--shim-token" in outcome.text, "a-wrong-token" in outcome.text) == (2, True, False)
    assert outcome.record["verdict"] == "error"


def test_a_well_formed_404_to_everything_is_not_exercised(tmp_path):
    async def handler(request):
        return web.json_response(NOT_FOUND, status=404, headers={"X-Request-Id": "a"})

    with serving(handler) as url:
        outcome = gate("--shim", url, "--only=file.read", out=tmp_path)
    assert outcome.code == 1
    assert {"id": "file.read", "state": "not-exercised"}.items() <= outcome.operation("file.read").items()
    assert not {
        entry["name"] for entry in outcome.record["entries"] if entry["target"] == "py"
    } & outcome.entries("observed")


async def hang(request):
    await asyncio.sleep(60)


async def flood(request):
    response = web.StreamResponse(headers={"Content-Type": "application/json"})
    await response.prepare(request)
    for _ in range(100):
        await response.write(b" " * 2**20)


async def drip(request):
    response = web.StreamResponse(headers={"Content-Type": "application/json"})
    await response.prepare(request)
    for _ in range(300):
        await response.write(b" ")
        await asyncio.sleep(0.2)


@pytest.mark.parametrize("answer", [hang, flood, drip])
def test_an_answer_that_does_not_end_is_a_finding(tmp_path, answer):
    with serving(bare(answer)) as url:
        outcome = gate(
            f"--target=execd={url}", *only("file.read", "process.exec"), "--answer-timeout=1", out=tmp_path
        )
    assert outcome.code == 1
    (finding,) = outcome.new
    assert (finding["target"], finding["check"]) == ("execd", "setup")
    assert "no whole answer" in finding["got"] or "more than 32 MiB" in finding["got"]
    assert outcome.operation("file.read")["state"] == "not-exercised"
    assert f"process.exec got {json.loads(finding['got'])}" in outcome.operation("file.read")["note"]


def test_dying_is_an_error_and_not_the_allowlisted_dropped_connection(tmp_path):
    dead = False

    async def handler(request):
        nonlocal dead
        dead |= request.path == "/upload"
        if dead:
            request.transport.abort()
        if request.path == "/invoke":
            return web.json_response({"stdout": "", "stderr": "", "exit_code": 0})
        return web.json_response({"error": "not found"}, status=404)

    with serving(handler) as url:
        outcome = gate(f"--target=execd={url}", "--only=uploadFile", out=tmp_path)
    assert (outcome.code, outcome.record["verdict"]) == (2, "error")
    assert "stopped answering" in outcome.record["problems"][0]
    assert "execd-drops-connections" not in outcome.entries("observed")


def test_a_token_that_a_target_repeats_reaches_no_report(tmp_path, monkeypatch):
    async def tell(request):
        return web.json_response({"error": request.headers["X-Auth"] * 500}, status=400)

    with serving(bare(tell)) as url:
        monkeypatch.setenv("ADX_TOKEN_EXECD", "very-secret")
        outcome = gate(f"--target=execd={url}", "--only=process.exec", out=tmp_path)
    texts = [outcome.text, *(path.read_text() for path in tmp_path.rglob("*.*"))]
    assert "(token)" in outcome.text + json.dumps(outcome.record)
    assert not any("very-" in text for text in texts)


def interrupt_midway(tmp_path, *options):
    environment = os.environ | {"TMPDIR": str(tmp_path / "tmp")}
    (tmp_path / "tmp").mkdir()
    run = command("run", "--out", tmp_path / "out", *options)
    with subprocess.Popen(
        run, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, env=environment, process_group=0
    ) as process:
        assert b"Running" in process.stderr.readline()
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(60) == 2
    assert list((tmp_path / "tmp").iterdir()) == []
    wait_for(lambda: not processes_marked(str(tmp_path / "tmp")), 5)


def test_ctrl_c_leaves_no_process_or_file(tmp_path):
    interrupt_midway(tmp_path)


def test_ctrl_c_leaves_no_environment_on_a_running_shim(tmp_path):
    with running_shim() as shim:
        interrupt_midway(tmp_path, "--shim", shim.url, "--shim-token", shim.token)
        request = urllib.request.Request(f"{shim.url}/api/instances", headers={"X-Auth": shim.token})
        assert json.load(urllib.request.urlopen(request))["items"] == []
