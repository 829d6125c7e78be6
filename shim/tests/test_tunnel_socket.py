"""The socket that the tunnel's client holds: its secret, its messages, and clients that come and go."""

import json

import pytest
from adx_environment import Environment
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from network_support import get, python, status_of
from shim_process import ENVIRONMENTS, Sandbox, decoded, eventually

pytestmark = pytest.mark.usefixtures("bubblewrap")
MIB = 2**20


def test_the_socket_needs_its_secret_and_a_new_one_replaces_it(execd_shim):
    result = decoded(execd_shim.http.post(ENVIRONMENTS, json={"tunnel": {"enabled": True}}))
    address, path = f"ws://{execd_shim.address}", result["tunnel"]["path"]
    with Sandbox(execd_shim, result["environmentId"]) as sandbox:
        assert status_of(sandbox.sh(get("/"))) == 503
        fields = {"snapshotId": sandbox.snapshot(), "tunnel": {"enabled": True}}
        clone = decoded(execd_shim.http.post(ENVIRONMENTS, json=fields))
        Sandbox(execd_shim, clone["environmentId"]).delete()
        assert clone["tunnel"]["path"][-32:] != path[-32:]
        for wrong in (path[:-1], path + "0", path.partition("?")[0], "/tunnel", clone["tunnel"]["path"]):
            with pytest.raises(InvalidStatus, match="403"):
                connect(address + wrong, proxy=None)
        with pytest.raises(InvalidStatus, match="403"):
            connect(address + path, proxy=None, origin="http://localhost")

        with connect(address + path, proxy=None) as old:
            # It sends no hello, and is served after a short wait.
            sandbox.call("process.start", command=get("/"), command_id="cut")
            asked = json.loads(old.recv(20))
            with connect(address + path, proxy=None) as new:
                assert json.loads(new.recv(20)).items() >= {"type": "error", "id": asked["id"]}.items()
                with pytest.raises(ConnectionClosed):
                    old.recv(20)
                assert status_of(sandbox.call("process.wait", command_id="cut")["stdout"]) == 502
                new.send('{"type": "ping", "id": "p", "timestamp": 7}')
                assert json.loads(new.recv(20)) == {"type": "pong", "id": "p", "timestamp": 7}
                sandbox.delete()
                with pytest.raises(ConnectionClosed):
                    new.recv(20)
    assert path[-32:] not in execd_shim.log


def test_the_socket_says_what_is_wrong_with_a_handshake_or_a_message(execd_shim):
    result = decoded(execd_shim.http.post(ENVIRONMENTS, json={"tunnel": {"enabled": True}}))
    path, upgrade = result["tunnel"]["path"], {"Connection": "Upgrade", "Upgrade": "websocket"}
    with Sandbox(execd_shim, result["environmentId"]):
        for method, headers in [
            ("GET", {}),
            ("GET", upgrade),
            ("POST", upgrade | {"Sec-WebSocket-Key": "a"}),
        ]:
            response = execd_shim.http.request(method, path, headers=headers)
            assert (response.status_code, "WebSocket" in response.json()["error"]) == (400, True)
        for message, text, code in [(b"{", True, 1008), (b"\xff", True, 1007), (b"short", False, 1008)]:
            with connect(f"ws://{execd_shim.address}{path}", proxy=None) as channel:
                assert channel.ping().wait(20)
                channel.send(['{"type": "ping", ', '"id": "in parts"}'])
                assert json.loads(channel.recv(20))["id"] == "in parts"
                channel.send(message, text=text)
                with pytest.raises(ConnectionClosed) as closed:
                    channel.recv(20)
            assert closed.value.rcvd.code == code
        with connect(f"ws://{execd_shim.address}{path}", proxy=None) as channel:
            channel.socket.sendall(b"\x82\xff" + (16 * MIB + 1).to_bytes(8))  # Only the frame's head.
            with pytest.raises(ConnectionClosed) as closed:
                channel.recv(20)
        assert closed.value.rcvd.code == 1009


def test_requests_that_were_not_sent_yet_wait_for_the_next_socket_and_its_terms(execd_shim):
    result = decoded(execd_shim.http.post(ENVIRONMENTS, json={"tunnel": {"enabled": True}}))
    address = f"ws://{execd_shim.address}{result['tunnel']['path']}"
    hello = json.dumps({"type": "hello", "protocol_version": 2, "resume": True, "max_inflight": 1})
    # The 100 shows that the shim has the request. It is too large for version 1.
    upload = (
        "import socket; s = socket.create_connection(('127.0.0.1', 8766)); "
        r"s.sendall(b'PUT /queued HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\n"
        r"Content-Length: 9000000\r\n\r\n'); s.recv(99); open('queued', 'w'); s.sendall(bytes(9000000))"
    )
    with Sandbox(execd_shim, result["environmentId"]) as sandbox:
        with connect(address, proxy=None) as old:
            old.send(hello)
            assert json.loads(old.recv(20))["type"] == "hello"
            sandbox.call("process.start", command=get("/sent"), command_id="sent")
            assert json.loads(old.recv(20))["path"] == "/sent"
            sandbox.call("process.start", command=python(upload), command_id="queued")
            eventually(lambda: sandbox.call("file.exists", path="queued")["exists"])
            old.close(1001)
        assert status_of(sandbox.call("process.wait", command_id="sent")["stdout"]) == 502
        with connect(address, proxy=None) as new:
            assert json.loads(new.recv(20))["type"] == "error"
            new.send(hello)
            assert json.loads(new.recv(20))["type"] == "hello"
            assert json.loads(new.recv(20)).items() >= {"type": "http_req_begin", "path": "/queued"}.items()


def test_the_tunnel_outlives_a_pause_a_reload_and_a_restart(new_shim, outside):
    shim = new_shim(dialect="execd", token="s3cret").start()
    with Environment(connection=shim.connection(), upstream=outside.address) as environment:
        sandbox = Sandbox(shim, environment.id)
        environment.pause()
        environment.update_network_policy(None)  # After which the client connects anew.
        eventually(lambda: f"/tunnel/{sandbox.id} 101" in shim.log)
        assert sandbox.status == "paused"
        assert status_of(sandbox.sh(get("/"))) == 201
        assert environment.reload()
        assert status_of(sandbox.sh(get("/"))) == 201
        shim.stop()
        shim._variables["ADX_SHIM_BIND"] = shim.address
        shim.start()
        assert status_of(sandbox.sh(get("/"))) == 201
    assert "Traceback" not in shim.log


def test_a_connected_client_is_no_activity_and_one_that_left_is_not_awaited(execd_shim, outside):
    with Environment(connection=execd_shim.connection(), upstream=outside.address, idle_timeout=1) as idle:
        left = Environment(connection=execd_shim.connection(), upstream=outside.address, detached=True)
        left.close()
        with Sandbox(execd_shim, left.id) as sandbox:
            assert status_of(sandbox.sh(f"timeout 10 {get('/')}")) == 503
        eventually(lambda: Sandbox(execd_shim, idle.id).status is None)
