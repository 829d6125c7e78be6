"""The PTY and command-watch WebSockets."""

import json
from socket import SHUT_RDWR, create_connection

import pytest
from websockets.exceptions import InvalidStatus
from websockets.frames import Frame, Opcode

from shim_process import V1, eventually

pytest_plugins = ["dataplane_support"]


def event(socket):
    return json.loads(socket.recv(30))


def rest(socket):
    """All remaining output, and the event that ends it."""
    *output, last = socket
    return b"".join(output), json.loads(last)


def test_a_terminal_takes_keys_sizes_and_eof(py):
    with py.open_pty("sh", "-c", "stty size; read line; stty size; cat; exit 4", rows=10, cols=20) as socket:
        started = event(socket)
        assert (started["type"], started["version"]) == ("started", 1)
        assert socket.recv(30).startswith(b"10 20")
        for message in ("RESIZE:100:40", "unknown", b"\n", "STDIN_EOF"):
            socket.send(message)
        output, last = rest(socket)
    assert b"40 100" in output
    assert last == started | {"type": "exited", "exit_code": 4}
    assert socket.close_code == 1000


def test_eof_ends_a_partial_line_and_the_input(py):
    with py.open_pty(
        "sh", "-c", "stty -echo; echo ready; wc -c; timeout --foreground 0.2 cat; true"
    ) as socket:
        event(socket)
        socket.recv(30)
        for message in (b"abc", "STDIN_EOF", b"unheard\n"):
            socket.send(message)
        assert rest(socket)[0].split() == [b"4"]


@pytest.mark.parametrize(("command", "ending"), [("true", "exited"), ("no-such-program", "error")])
def test_a_quick_end_waits_for_the_callers_first_frame(py, command, ending):
    with py.open_pty(command) as socket:
        while event(socket)["type"] != ending:
            pass
        with pytest.raises(TimeoutError):
            socket.recv(0.1)
        socket.send("RESIZE:80:24")
        assert list(socket) == []
    assert socket.close_code == 1000


def test_control_c_reaches_the_foreground_process(py):
    with py.open_pty("sleep", "60") as socket:
        event(socket)
        socket.send(b"\x03")
        assert rest(socket)[1]["exit_code"] == 130


def test_all_output_arrives_before_the_exit(py):
    with py.open_pty("seq", "300000") as socket:
        socket.send("RESIZE:80:24")
        event(socket)
        assert rest(socket)[0].split() == [b"%d" % number for number in range(1, 300_001)]


def test_closing_the_socket_ends_the_process(py):
    with py.open_pty("sh", "-c", "echo $$; exec sleep 60") as socket:
        event(socket)
        pid = int(socket.recv(30))
    eventually(lambda: py.call("process.exec", cmd=f"kill -0 {pid}")["exit_code"])


def test_a_caller_that_vanishes_behind_unread_input_ends_the_process(py):
    with py.open_pty("sh", "-c", "stty raw -echo; echo $$; exec sleep 60") as socket:
        event(socket)
        pid = int(socket.recv(30))
        for _ in range(100):
            socket.send(b"x" * 2000)
        socket.socket.shutdown(SHUT_RDWR)
    eventually(lambda: py.call("process.exec", cmd=f"kill -0 {pid}")["exit_code"])


def test_failures_are_error_events(py):
    with py.open_pty("no-such-program") as socket:
        assert "No such file" in event(socket)["message"]
    with py.open_pty("sleep", "60") as socket:
        socket.send("RESIZE:80:24")
        event(socket)
        py.delete()
        assert rest(socket)[1]["type"] == "error"


def test_a_bad_terminal_request_is_refused_before_the_upgrade(py):
    queries = [
        "",
        "command=",
        "command=sh&rows=0",
        "command=sh&cols=65536",
        "command=sh&protocol=v2",
        "command=a&" * 257,
    ]
    targets = {f"{py.direct}/pty?{query}": 400 for query in queries} | {"/direct/nobody/pty?command=sh": 404}
    for target, status in targets.items():
        with pytest.raises(InvalidStatus, match=f"HTTP {status}") as refusal:
            py.open_socket(target)
        assert json.loads(refusal.value.response.body)["error"]


def test_watch_reports_running_finished_and_unknown_commands(py):
    def tell(op, command, environment=py.id):
        commands = [{"environmentId": environment, "commandId": command}]
        socket.send(json.dumps({"protocolVersion": 1, "op": op, "commands": commands}))

    def news():
        state = event(socket)
        return state["commandId"], state["status"]

    kept, dropped = py.start("sleep 60"), py.start("sleep 60")
    with py.open_socket(f"{V1}/commands/watch") as socket:
        with pytest.raises(TimeoutError):
            socket.recv(0.1)
        tell("unsubscribe", kept)
        assert event(socket) == {
            "op": "ready",
            "protocolVersion": 1,
            "capabilities": ["multiplexed-command-watch"],
        }
        for command in (kept, dropped):
            tell("subscribe", command)
            assert news() == (command, "RUNNING")
        tell("unsubscribe", dropped)
        for environment, status in (("nobody", "REJECTED"), (py.id, "NOT_FOUND")):
            tell("subscribe", "unknown", environment)
            assert news() == ("unknown", status)
        tell("unsubscribe", "unknown")
        for command in (dropped, kept):
            py.call("process.kill", command_id=command)
        assert news() == (kept, "KILLED")
        tell("subscribe", dropped)
        assert news() == (dropped, "KILLED")
        socket.send("[")
        assert event(socket)["op"] == "error"


def test_a_socket_that_is_reset_logs_only_its_line(new_shim):
    shim = new_shim().start()
    sandbox = shim.create()
    commands = ({"environmentId": sandbox.id, "commandId": str(number)} for number in range(1000))
    messages = (json.dumps({"op": "subscribe", "commands": [command]}).encode() for command in commands)
    handshake = (
        f"GET {V1}/commands/watch HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\n"
        f"Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {'A' * 22}==\r\n\r\n"
    )
    frames = b"".join(Frame(Opcode.TEXT, message).serialize(mask=True) for message in messages)
    for _ in range(5):  # The reset must race the answers.
        with create_connection(("127.0.0.1", shim.port), timeout=30) as caller:
            caller.sendall(handshake.encode())
            assert caller.recv(12) == b"HTTP/1.1 101"
            caller.sendall(frames)  # Closing with data unread then resets the connection.
    eventually(lambda: shim.log.count("/commands/watch") == 5)
    shim.stop()
    assert [line for line in shim.log.splitlines()[1:] if "request=" not in line] == []
