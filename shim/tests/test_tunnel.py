"""Traffic through both forms of the reverse tunnel. Most tests enter by a port, and so cover that too."""

import concurrent.futures
import contextlib
import hashlib
import json
import os
import socket
from urllib.parse import unquote, urljoin

import httpx
import pytest
from adx_environment import Environment
from hypothesis import example, given, settings
from hypothesis import strategies as st
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from adx_shim.errors import ApiError
from adx_shim.network import targets
from network_support import BRIDGE, Outside, get, listening, pattern, put_network, python, raw, status_of
from shim_process import ENVIRONMENTS, decoded, eventually
from stand_in import StandIn

pytestmark = pytest.mark.usefixtures("bubblewrap")
MIB = 2**20


@pytest.fixture(scope="module")
def http():
    with httpx.Client(trust_env=False, verify=False, timeout=30) as client:
        yield client


def bridged(shim, **options):
    environment = Environment(connection=shim.connection(), port_forwardings=[8081], **options)
    environment.commands.run(python(BRIDGE), background=True)
    listening(environment.get_port_url(8081))
    return environment


@pytest.fixture(scope="module")
def relayed(py_shim, outside):
    with bridged(py_shim, extra_config={"upstream": outside.address}) as environment:
        yield environment


@pytest.fixture(scope="module")
def served(execd_shim, outside):
    with bridged(execd_shim, upstream=f"http://{outside.address}/base") as environment:
        yield environment


@pytest.fixture(params=["relayed", "served"])
def url(request):
    return request.getfixturevalue(request.param).get_port_url(8081)


def test_code_inside_reaches_the_callers_server(served):
    script = "import sys, urllib.request; print(urllib.request.urlopen(sys.argv[1]).read().decode())"
    result = served.commands.run(python(script, f"{served.get_tunnel_url()}/hello?a=1"))
    assert json.loads(result.stdout)["target"] == "/base/hello?a=1"


@pytest.mark.parametrize("method", ["GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "PROPFIND"])
def test_a_request_arrives_as_it_was_sent(http, url, method):
    response = http.request(
        method, f"{url}/a%2Fb%20c?x=%41&x=2", content=b"\0\xff", headers=[("X-A", "1")] * 2
    )
    seen = response.json()
    assert (response.status_code, response.headers.get_list("set-cookie")) == (201, ["a=1", "b=1"])
    assert (seen["method"], seen["target"].removeprefix("/base")) == (method, "/a%2Fb%20c?x=%41&x=2")
    assert seen["sha256"] == hashlib.sha256(b"\0\xff").hexdigest()
    assert [value for name, value in seen["headers"] if name.lower() == "x-a"] == ["1", "1"]


@pytest.mark.parametrize("size", [0, 9, 6 * MIB])
def test_head_keeps_the_length(http, url, size):
    response = http.head(f"{url}/bytes?size={size}")
    assert (response.status_code, response.headers.get("content-length", "0")) == (200, str(size))


@pytest.mark.parametrize("size", [0, 2**16, 2**16 + 1, 9 * MIB])
def test_bodies_of_any_size(http, url, size):
    body = pattern(size)
    assert http.get(f"{url}/bytes?size={size}").content == body
    for content in (body, iter([body[:7], body[7:]])):
        assert http.post(url, content=content).json()["sha256"] == hashlib.sha256(body).hexdigest()


def test_an_event_stream_flows(http, url, outside):
    with http.stream("GET", f"{url}/events") as response:
        lines = response.iter_lines()
        for event in ("one", "two"):
            outside.go_on.set()
            assert next(lines) == event
        assert list(lines) == []


def test_a_response_that_is_cut_short_does_not_pass_for_whole(http, url):
    try:
        response = http.get(f"{url}/cut")
    except httpx.RemoteProtocolError:
        return
    assert response.status_code == 502


def test_the_server_learns_that_a_caller_has_left(relayed, served, outside):
    script = "import socket, time; s = socket.create_connection(('127.0.0.1', 8766)); "
    script += r"s.sendall(b'GET /hang HTTP/1.1\r\nHost: x\r\n\r\n'); input()"
    for environment in (relayed, served):
        outside.seen.clear()
        outside.caller_left.clear()
        command = environment.commands.run(python(script), background=True, stdin=True)
        eventually(lambda: outside.seen)
        command.send_stdin("\n")
        assert outside.caller_left.wait(20)


def test_many_requests_at_once(http, url):
    with concurrent.futures.ThreadPoolExecutor(40) as pool:
        sizes = range(60_000, 72_000, 150)
        assert all(
            pool.map(lambda size: http.get(f"{url}/bytes?size={size}").content == pattern(size), sizes)
        )


def test_a_websocket(url, request):
    address = f"{url.replace('http', 'ws')}/socket"
    with connect(address, subprotocols=["chat"], proxy=None, max_size=None, max_queue=None) as channel:
        assert channel.subprotocol == "chat"
        messages = ["中", "", b"", pattern(MIB + 1), *map(str, range(500))]
        for message in messages:
            channel.send(message)
        assert [channel.recv(20) for _ in messages] == messages
        channel.send(iter(["in ", "parts"]))
        assert channel.recv(20) == "in parts"
        channel.send("close")
        with pytest.raises(ConnectionClosed) as closed:
            channel.recv(20)
    # The official client reports a close other than 1000 or 1001 only in the words of an error.
    assert closed.value.rcvd.code == (1014 if "served" in request.node.name else 4001)
    assert "as asked" in closed.value.rcvd.reason


def test_one_connection_carries_many_requests(served):
    requests = "GET /a HTTP/1.1\r\nHost: x\r\n\r\nPOST /b HTTP/1.1\r\nHost: x\r\nContent-Length: 1\r\n\r\n1"
    answer = served.commands.run(raw(f"{requests}GET /c HTTP/1.0\r\n\r\n")).stdout
    assert [part[0] for part in answer.split('"target": "/base/')[1:]] == ["a", "b", "c"]


def test_code_inside_cannot_steer_the_tunnel(relayed, served, outside):
    with Outside() as other:
        steering = [
            *(
                f"{start}{other.address}/x"
                for start in ("/http://", "///HTTP://", "http://", "/ws://", "/http:")
            ),
            *(f"/{blank}http://{other.address}/x" for blank in ("\t", "\x01", " ")),
            *("/../x", "/a/../../x", "/%2e%2e/x", "/..;a", "/..#", "/..?a", "/..\\x", "*"),
        ]
        upgrade = "Upgrade: websocket\r\nConnection: Upgrade, close\r\nSec-WebSocket-Key: a\r\n"
        requests = [
            f"GET {target} HTTP/1.1\r\nHost: x\r\n{rest}\r\n" for target in steering for rest in ("", upgrade)
        ]
        requests.append(f"CONNECT {other.address} HTTP/1.1\r\nHost: x\r\n\r\n")
        outside.seen.clear()
        script = (
            "import json, socket, sys\nfor request in json.loads(sys.argv[1]):\n"
            " s = socket.create_connection(('127.0.0.1', 8766)); s.sendall(request.encode())\n"
            " print(s.recv(12)[9:].decode())"
        )
        assert served.commands.run(python(script, json.dumps(requests))).stdout == "400\n" * len(requests)
        assert outside.seen == []

        for environment in (relayed, served):
            request = (
                f"GET //{other.address}/x HTTP/1.1\r\nHost: {other.address}\r\nConnection: close\r\n\r\n"
            )
            assert status_of(environment.commands.run(raw(request)).stdout) == 201
        relayed.commands.run(get(f"http://{other.address}/x"))
        assert (len(outside.seen), other.seen) == (3, [])
    assert '"/base/models:list"' in served.commands.run(get("/models:list")).stdout


_PIECES = [
    "/",
    "//",
    ".",
    "..",
    "%2e",
    "%2f",
    "\\",
    ":",
    ";",
    "?",
    "#",
    "@",
    "\t",
    " ",
    "http",
    "x",
    "b",
    "[",
]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(_PIECES), max_size=8).map(lambda pieces: "/" + "".join(pieces)))
@example("/x:b")
def test_an_accepted_target_resolves_below_the_base(target):
    try:
        sent = targets.confined(target)
    except ApiError:
        return
    # As the official client resolves it.
    resolved = httpx.URL(urljoin("http://server:1/base/", sent.lstrip("/")))
    assert resolved.netloc == b"server:1"
    assert f"{os.path.normpath(unquote(resolved.path))}/".startswith("/base/")


def test_no_socket_is_left_open(http, url, request):
    environment = request.getfixturevalue(request.node.callspec.params["url"])
    for path in ("/", "/bytes?size=3000000", "/cut") * 3:
        with contextlib.suppress(httpx.RemoteProtocolError), http.stream("GET", url + path):
            pass
    # Its states 01 and 08 are ESTABLISHED and CLOSE_WAIT.
    eventually(
        lambda: environment.commands.run("grep -cE ' 0[18] ' /proc/net/tcp", timeout=20).stdout == "0\n"
    )


def test_a_client_of_the_first_version(execd_shim, outside, http, monkeypatch):
    monkeypatch.setenv("ADX_TUNNEL_PROTOCOL_VERSION", "1")
    with bridged(execd_shim, upstream=outside.address) as environment:
        url, body = environment.get_port_url(8081), pattern(MIB)
        assert http.get(f"{url}/bytes?size={MIB}").content == body
        assert http.post(url, content=body).json()["sha256"] == hashlib.sha256(body).hexdigest()
        assert http.post(url, content=bytes(6 * MIB)).status_code == 413
        with connect(f"{url.replace('http', 'ws')}/socket", proxy=None) as channel:
            channel.send(b"\xff")
            assert channel.recv(20) == b"\xff"


def test_a_server_that_is_down_is_502(py_shim, execd_shim):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with py_shim.create(extra_config={"upstream": address}, tunnel={"proxyPort": 9000}) as sandbox:
            assert status_of(sandbox.sh(get("/", 9000))) == 502
        with Environment(connection=execd_shim.connection(), upstream=address) as environment:
            assert status_of(environment.commands.run(get("/")).stdout) == 502


@pytest.mark.parametrize(
    "upstream", ["nowhere", "a:0", "a:65536", "https://a:1", "a:1/base", "a b:1", "u@a:1"]
)
def test_a_malformed_upstream_is_refused(py_shim, upstream):
    response = py_shim.http.post(ENVIRONMENTS, json={"extra_config": {"upstream": upstream}})
    assert (response.status_code, "extra_config.upstream" in response.text) == (400, True)


@pytest.mark.thorough
def test_on_a_cluster(new_shim, outside, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    fields = {
        "ports": [str(port)],
        "tunnel": {"proxyPort": port},
        "extra_config": {"upstream": outside.address},
    }
    with (
        StandIn(tmp_path) as cluster,
        new_shim(yr_address=cluster.address, dialect="execd") as shim,
    ):
        sandbox, body = shim.create(**fields), pattern(9 * MIB)
        # In through the port, which is the tunnel's, and so out again.
        url = f"/{sandbox.id}/{port}"
        assert shim.http.get(f"{url}/bytes?size={len(body)}").content == body
        assert shim.http.put(url, content=body).json()["sha256"] == hashlib.sha256(body).hexdigest()
        assert put_network(sandbox, {"blockNetwork": True}).status_code == 501
        with Environment(connection=shim.connection(), upstream=outside.address) as environment:
            inside = get("/", environment.get_tunnel_url().rpartition(":")[2])
            assert status_of(environment.commands.run(inside).stdout) == 201
        decoded(sandbox.operate("pause"))
        assert shim.http.get(url).status_code == 201
        shim.stop()
        assert shim.start().http.get(url).status_code == 201
        sandbox.delete()
