"""What is refused before any resource sees it, on a real socket."""

import json
import socket

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from adx_shim import limits
from shim_process import ENVIRONMENTS, V1, eventually


def exchange(shim, head, body=b""):
    """Send raw bytes, and read until the server closes. Return the response's head and body."""
    with socket.create_connection(("127.0.0.1", shim.port), timeout=20) as connection:
        connection.sendall(head.replace("\n", "\r\n").encode() + b"\r\n\r\n" + body)
        answer = b"".join(iter(lambda: connection.recv(65536), b""))
    head, _, body = answer.partition(b"\r\n\r\n")
    return head.decode().lower(), body


def test_health(shim):
    health = shim.http.get("/healthz").json()
    assert health.pop("version")
    assert health.pop("limits")
    assert health.pop("network") == "none"
    assert health.pop("ignored") == ["all"]
    assert health == {"status": "ok", "dialect": shim.dialect, "isolation": shim.isolation}


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("POST", "/v1/sandbox/sandboxes"),
        ("DELETE", "/v1/sandbox/sandboxes/x"),
        ("PATCH", "/v1/sandbox/sandboxes/x/files/write"),
        ("PATCH", "/healthz"),
        ("POST", "/direct/x%2Finvoke"),
        ("GET", "/"),
    ],
)
def test_unknown_paths_are_404(py_shim, method, path):
    response = py_shim.http.request(method, path, headers={"Accept": "text/xml"})
    assert (response.status_code, response.json()) == (404, {"error": "endpoint not found"})


@pytest.mark.parametrize("method", ["PUT", "PATCH", "HEAD", "OPTIONS", "TRACE", "FOO"])
@pytest.mark.parametrize(
    ("path", "allowed"),
    [
        (ENVIRONMENTS, "POST"),
        (f"{ENVIRONMENTS}/x", "DELETE"),
        (f"{V1}/snapshots/x", "DELETE, GET"),
        ("/direct/x/invoke", "POST"),
        ("/direct/x/pty", "GET"),
    ],
)
def test_405_answers_before_the_body_and_closes(py_shim, method, path, allowed):
    head, body = exchange(py_shim, f"{method} {path} HTTP/1.1\nHost: localhost\nContent-Length: 9000")
    assert head.startswith("http/1.1 405")
    expected = {f"allow: {allowed.lower()}", "connection: close", "content-type: application/json"}
    assert expected <= set(head.splitlines())
    message = f"method {method} not allowed for sandbox resource"
    if method == "HEAD":
        assert body == b""
    elif path.startswith("/direct"):
        assert json.loads(body) == {"error": message}
    else:
        assert (json.loads(body)["message"], json.loads(body)["error"]["code"]) == (
            message,
            "method_not_allowed",
        )


def test_an_unread_body_is_never_taken_for_a_request(py_shim):
    inner = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"
    _, body = exchange(
        py_shim, f"PUT /direct/x/invoke HTTP/1.1\nHost: localhost\nContent-Length: {len(inner)}", inner
    )
    assert "not allowed" in json.loads(body)["error"]


@pytest.mark.parametrize("size", [9000, 2_000_000])
def test_a_pooled_client_carries_on_after_405(py_shim, size):
    response = py_shim.http.patch(ENVIRONMENTS, content=b"x" * size)
    assert (response.status_code, response.headers["Connection"]) == (405, "close")
    assert py_shim.http.get("/healthz").status_code == 200


@pytest.mark.parametrize(
    ("path", "limit"),
    [("/direct/x/invoke", limits.MAX_BODY_BYTES), (ENVIRONMENTS, limits.MAX_MANAGEMENT_BODY_BYTES)],
)
def test_413_without_reading_the_body(py_shim, path, limit):
    request = f"POST {path} HTTP/1.1\nHost: localhost\nExpect: 100-continue\nContent-Length: {limit + 1}"
    head, body = exchange(py_shim, request)
    assert head.startswith("http/1.1 413")
    assert f"{limit // 2**20} MiB" in str(json.loads(body))


def test_the_request_line_has_room_for_a_long_path(py_shim):
    assert py_shim.http.get("/healthz?path=" + "%41" * 4096).status_code == 200
    assert py_shim.http.get("/healthz?path=" + "a" * limits.MAX_REQUEST_LINE_BYTES).status_code == 414


def test_a_chunked_body_is_counted(py_shim):
    def padded(size):
        return py_shim.http.post(ENVIRONMENTS, content=iter([b"[", b" " * (size - 2), b"]"]))

    assert (
        padded(limits.MAX_MANAGEMENT_BODY_BYTES).json()["message"] == "the request body must be a JSON object"
    )
    assert padded(limits.MAX_MANAGEMENT_BODY_BYTES + 1).json()["error"]["code"] == "too_large"


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://localhost"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "same-origin"},
        {"Sec-Fetch-Site": "none", "Sec-Purpose": "prefetch"},
        {"Referer": "http://localhost/"},
        {"Host": "[::ffff:127.0.0.1]"},
        {"Host": "page.localhost"},
        {"Host": "example.test"},
        {"Host": "localhost.example.test:80"},
        {"Host": "127.0.0.1.example.test"},
        {"Host": "192.0.2.1"},
    ],
)
def test_a_web_page_is_refused(py_shim, headers):
    assert (
        py_shim.http.post(ENVIRONMENTS, json={}, headers=headers).json()["error"]["code"]
        == "permission_denied"
    )
    for path in ("/healthz", f"{V1}/snapshots", "/direct/x/download?path=a", "/v1/providers/yr/commands"):
        assert py_shim.http.get(path, headers=headers).status_code == 403


@pytest.mark.parametrize(
    "headers", [{"Sec-Fetch-Site": "none"}, {"Sec-Fetch-Mode": "cors"}], ids=["address-bar", "node"]
)
def test_what_only_resembles_a_page_passes(py_shim, headers):
    assert py_shim.http.get(f"{V1}/snapshots", headers=headers).status_code == 200


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:1", "127.0.0.2:80", "[::1]:8700"])
def test_loopback_hosts_pass(py_shim, host):
    assert py_shim.http.get("/healthz", headers={"Host": host}).status_code == 200


def test_a_web_page_cannot_open_a_socket(py_shim):
    with pytest.raises(InvalidStatus, match="403"):
        connect(f"ws://{py_shim.address}{V1}/commands/watch", origin="http://localhost", proxy=None)


def test_the_token(new_shim):
    shim = new_shim(token="s3cret-token").start()
    del shim.http.headers["X-Auth"]
    assert shim.http.get("/healthz").status_code == 200
    for headers in (
        {},
        {"X-Auth": "s3cret"},
        {"Authorization": "Basic s3cret-token"},
        {"Authorization": "Bearer"},
    ):
        for path in ("/api/instances", "/direct/x/healthz", "/v1/providers/yr/commands", "/nowhere"):
            assert shim.http.get(path, headers=headers).status_code == 401
    for headers in ({"X-Auth": "s3cret-token"}, {"Authorization": "bearer s3cret-token"}):
        assert shim.http.get("/api/instances?secret=s3cret", headers=headers).status_code == 200
    with pytest.raises(InvalidStatus, match="401"):
        connect(f"ws://{shim.address}{V1}/commands/watch", proxy=None)
    shim.stop()
    assert len(shim.log.splitlines()) == 1 + 1 + 16 + 2 + 1
    assert "s3cret" not in shim.log


def test_the_log_keeps_a_request_to_one_plain_line(py_shim):
    py_shim.http.get("/api/a%0Ab%1B%20c", headers={"X-Request-Id": "two words"})
    line = eventually(lambda: [line for line in py_shim.log.splitlines() if "/api/a" in line])[0].split(" ")
    assert line[1:4] + line[5:] == ["GET", r"/api/a\nb\x1b\x20c", "404", r"request=two\x20words", "trace=-"]


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("POST", "/api/admin/v1/keys"),
        ("DELETE", "/api/admin/v1/keys/k"),
        ("GET", "/global-scheduler/resources"),
        ("GET", "/global-scheduler/scheduling_queue"),
        ("DELETE", "/global-scheduler/node/localschedulingstatus"),
    ],
)
def test_the_platforms_operations_are_501(execd_shim, method, path):
    response = execd_shim.http.request(method, path)
    assert response.status_code == 501
    assert "UNSUPPORTED" in response.text
