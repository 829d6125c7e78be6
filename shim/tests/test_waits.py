"""The limits on time: how long the shim waits for a caller, a command or the disk."""

import json
import os
import re
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor

from dataplane_support import Workplace
from shim_process import ENVIRONMENTS, V1, Shim, decoded, eventually, lowered

MIB = 2**20
WATCH = f"{V1}/commands/watch"


def until_closed(connection):
    return b"".join(iter(lambda: connection.recv(MIB), b""))


def test_get_waits_for_a_young_command(tmp_path, isolation):
    with lowered(tmp_path, isolation, QUICK_COMMAND_SECONDS=60) as shim, Workplace(shim) as sandbox:
        assert sandbox.call("process.get", command_id=sandbox.start("sleep 0.2"))["status"] == "SUCCEEDED"


def test_a_delete_answers_before_a_slow_erasing_ends(tmp_path, isolation):
    hold, remover = tmp_path / "hold", tmp_path / "bin/rm"
    remover.parent.mkdir()
    remover.write_text(
        f'#!/bin/sh\nwhile [ -e {hold} ]; do sleep 0.02; done\nexec {shutil.which("rm")} "$@"\n'
    )
    remover.chmod(0o755)
    path = f"{remover.parent}:{os.environ['PATH']}"
    with Shim(tmp_path, isolation=isolation, variables={"PATH": path}) as shim:
        sandbox = shim.create(name="slow")
        hold.touch()
        assert sandbox.delete().status_code == 200
        assert shim.create(name="slow").sh("ls") == ""
        assert os.listdir(shim.state / "scratch")
        hold.unlink()
        eventually(lambda: not os.listdir(shim.state / "scratch"))


def test_waits_are_bounded(tmp_path, isolation):
    """The waits pass side by side, on one shim."""

    def connect(request):
        connection = socket.create_connection(("127.0.0.1", shim.port), timeout=20)
        connection.sendall(request.replace("\n", "\r\n").encode())
        return connection

    def stalled_body():
        with connect(f"POST {ENVIRONMENTS} HTTP/1.1\nHost: localhost\nContent-Length: 9\n\n{{}}") as caller:
            assert re.match(rb"(?s)HTTP/1.1 400.*stalled", until_closed(caller))

    def idle_connection():
        with connect("GET /healthz HTTP/1.1\nHost: localhost\n\n") as caller:
            assert until_closed(caller).startswith(b"HTTP/1.1 200")

    def unfinished_head():
        with connect("GET /healthz HTTP/1.1\n") as caller:
            assert until_closed(caller) == b""

    def unread_download():
        sandbox.sh("truncate -s 1G sparse")
        with sandbox.raw("GET", "/download?path=sparse") as caller:
            eventually(lambda: "/download" in shim.log)
            assert len(until_closed(caller)) < 2**30

    def silent_watcher():
        with sandbox.open_socket(WATCH) as watch:
            assert json.loads(watch.recv(30))["op"] == "ready"

    def unknown_command():
        with sandbox.open_socket(WATCH) as watch:
            watch.send(
                json.dumps(
                    {"op": "subscribe", "commands": [{"environmentId": sandbox.id, "commandId": "none"}]}
                )
            )
            assert [json.loads(watch.recv(30)).get("status") for _ in range(3)] == [
                None,
                "NOT_FOUND",
                "REJECTED",
            ]

    def stalls(action, status, **args):
        response = sandbox.invoke(action, **args)
        assert (response.status_code, "no progress" in response.text) == (status, True)

    def unwritten_fifo():
        sandbox.sh("mkfifo unwritten")
        stalls("file.read", 200, path="unwritten")

    def unread_fifo():
        sandbox.sh("mkfifo unread")
        stalls("file.write", 200, path="unread", data="x")

    def unread_stdin():
        command = sandbox.start("sleep 60", want_stdin=True)
        stalls("process.send_stdin", 400, command_id=command, data="x" * 200_000)

    def unread_shell_command():
        sandbox.call("shell.create", session_id="s", shell="/bin/sh")
        sandbox.call("shell.run", session_id="s", command="stty raw -echo; touch deaf; sleep 60")
        eventually(lambda: sandbox.exists("deaf"))
        stalls("shell.run", 400, session_id="s", command="x" * 200_000)

    def finished_command():
        command = sandbox.start("true")
        eventually(lambda: sandbox.invoke("process.get", command_id=command).status_code == 410)

    def slow_copy():
        other = shim.create()
        assert other.operate("snapshots").json()["error"]["code"] == "deadline_exceeded"
        assert other.sh("touch file; ls") == "file\n"
        assert decoded(shim.http.get(f"{V1}/snapshots"))["items"] == []
        assert other.snapshot(timeoutSeconds=60)

    shim = lowered(
        tmp_path,
        isolation,
        STALL_SECONDS=3,
        KEEP_ALIVE_SECONDS=1,
        DOWNLOAD_STALL_SECONDS=1,
        COMMAND_TTL_SECONDS=1,
        DEFAULT_COPY_SECONDS=0.00001,
        DRAIN_SECONDS=1,
    )
    with shim, ThreadPoolExecutor(12) as pool:
        shim.http.headers["Connection"] = "close"  # A pooled connection could be closed as it is reused.
        sandbox = Workplace(shim)
        on_callers = (stalled_body, idle_connection, unfinished_head, unread_download, silent_watcher)
        on_commands = (unwritten_fifo, unread_fifo, unread_stdin, unread_shell_command, finished_command)
        list(pool.map(lambda wait: wait(), (*on_callers, *on_commands, unknown_command, slow_copy)))

        in_flight = pool.submit(sandbox.answer, "process.exec", cmd="touch started; sleep 600")
        eventually(lambda: sandbox.exists("started"))
        shim.process.terminate()
        status, body = in_flight.result()
        assert (status, body["error_code"]) == (409, "ENVIRONMENT_STOPPED")
        assert shim.process.wait(20) == 0
