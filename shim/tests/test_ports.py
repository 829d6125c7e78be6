"""Ports: what the proxy does of its own. `test_tunnel.py` sends methods, bodies and WebSockets through it."""

import shutil
import socket

import httpx
import pytest
from adx_environment import Environment

from network_support import listening, python
from shim_process import ENVIRONMENTS, V1, eventually

pytestmark = pytest.mark.usefixtures("bubblewrap")

SITE = "python3 -S -m http.server --bind 127.0.0.1 8080"
# Answers with the bytes that the request's path spells in hex. It listens on IPv6 alone if there is any.
PARROT = """
import socket
try:
    listener = socket.create_server(("::1", 8082), family=socket.AF_INET6)
except OSError:
    listener = socket.create_server(("127.0.0.1", 8082))
while True:
    with listener.accept()[0] as caller:
        caller.sendall(bytes.fromhex(caller.recv(65536).split()[1][1:].decode()))
"""


@pytest.fixture(scope="module")
def site(py_shim, outside):
    """Port 8766 is its own tunnel, which leads to a server that describes each request."""
    ports = ["8080", "http:8082", "8083", "8766"]
    with py_shim.create(ports=ports, extra_config={"upstream": outside.address}) as sandbox:
        sandbox.sh("echo hello > a.txt; echo '<title>inside</title>' > index.html")
        for command in (SITE, python(PARROT)):
            sandbox.call("process.start", command=command)
        listening(f"{py_shim.url}/{sandbox.id}/8080")
        listening(f"{py_shim.url}/{sandbox.id}/8082/{b'HTTP/1.0 200 OK'.hex()}0a0a")
        yield sandbox


def parrot(site, answer):
    return site.shim.http.get(f"/{site.id}/8082/{answer.hex()}")


def test_a_server_inside_is_reached_through_its_port_url(shim):
    with Environment(connection=shim.connection(), port_forwardings=[8080]) as environment:
        environment.files.write("a.txt", "hello")
        environment.commands.run(SITE, background=True)
        url, headers = f"{environment.get_port_url(8080)}/a.txt", environment.get_port_auth_headers()
        listening(url)
        assert shim.http.get(url, headers=headers).text == "hello"


def test_credentials_and_connection_headers_stay_outside(site):
    headers = {"Authorization": "Bearer t", "X-Auth": "t", "Connection": "X-Hop", "X-Hop": "1", "Cookie": "c"}
    seen = site.shim.http.get(f"/{site.id}/8766?a=1&token=t&%74oken=t&tokens=2", headers=headers).json()
    names = {name.lower() for name, _ in seen["headers"]}
    assert (seen["target"], names & set(map(str.lower, headers))) == (
        "/?a=1&tokens=2",
        {"connection", "cookie"},
    )


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/nobody/8080/", 404, "not found"),
        ("/{id}/9999/", 404, "not among the ports"),
        ("/{id}/99999", 404, "not among the ports"),
        ("/{id}/08080", 404, "endpoint not found"),
        ("/{id}/8083/", 502, "Connection refused"),
        ("/{id}/8082/", 502, "no HTTP response"),
        (f"/{{id}}/8082/{b'SSH-2.0'.hex()}0a0a", 502, "no HTTP response"),
    ],
)
def test_failures_name_their_cause(site, path, status, words):
    response = site.shim.http.get(path.format(id=site.id))
    assert (response.status_code, words in response.json()["error"]) == (status, True)


def test_a_server_cannot_break_the_callers_connection(site):
    chunked = b"Content-Length: 99\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n"
    for answer in (
        b"HTTP/1.0 200 OK\r\n\r\nok",
        b"HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 200 OK\r\nX: a\x01b\r\n" + chunked,
        b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nokHTTP/1.1 404 Forged\r\n\r\n",
    ):
        response = parrot(site, answer)
        assert (response.status_code, response.text) == (200, "ok")
    assert parrot(site, b"HTTP/1.1 101 Unasked\r\nUpgrade: x\r\n\r\n").status_code == 502
    with pytest.raises(httpx.RemoteProtocolError):
        parrot(site, b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf")


def test_any_protocol_can_follow_an_upgrade(site):
    answer = b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: mine\r\n\r\n\0raw"
    request = f"GET /{site.id}/8082/{answer.hex()} HTTP/1.1\r\nConnection: upgrade\r\nUpgrade: mine\r\n"
    with socket.create_connection(("127.0.0.1", site.shim.port), 20) as caller:
        caller.sendall(f"{request}Host: localhost\r\n\r\n".encode())
        assert caller.makefile("rb").read() == answer


def test_a_caller_that_leaves_frees_its_connection(site, outside):
    with socket.create_connection(("127.0.0.1", site.shim.port)) as caller:
        caller.sendall(f"GET /{site.id}/8766/hang HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        eventually(lambda: "/hang" in outside.seen)
    assert outside.caller_left.wait(20)


def test_a_request_wakes_a_paused_environment_unless_it_is_a_probe(site):
    site.operate("pause")
    assert site.shim.http.get(f"/{site.id}/8080/healthz").status_code == 503
    assert site.status == "paused"
    assert site.shim.http.get(f"/{site.id}/8080/a.txt").text == "hello\n"


@pytest.mark.parametrize("name", ["api", "direct", "tunnel", "healthz", "8766"])
def test_no_name_clashes_with_the_api(py_shim, outside, name):
    with py_shim.create(name=name, ports=["8766"], extra_config={"upstream": outside.address}) as sandbox:
        assert py_shim.http.get(f"/{sandbox.id}/8766/healthz").json()["target"] == "/healthz"
        assert py_shim.http.get(f"{sandbox.direct}/healthz").json() == {"status": "ok"}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "http://localhost:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Host": "example.test"}, 403),
        ({"Host": "other.localhost"}, 403),
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate"}, 307),
        ({"Upgrade-Insecure-Requests": "1"}, 307),
    ],
)
def test_which_pages_may_call_a_port(site, headers, status):
    assert site.shim.http.get(f"/{site.id}/8080/a.txt", headers=headers).status_code == status


_ONLY_LOOPBACK = "--host-resolver-rules=MAP *localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
# The ways in which a page can send a request. It returns the addresses whose answers it could read.
_ATTEMPTS = """
async targets => {
  const read = [], loaded = element => new Promise(done => {
    element.onload = element.onerror = done;
    setTimeout(done, 2000);  // A frame that gets a download fires neither.
    document.body.append(element);
  });
  const made = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const hidden = {referrerPolicy: "no-referrer"};
  for (const url of targets) {
    for (const init of [{}, hidden, {...hidden, mode: "no-cors"}, {method: "POST", body: "{}"}]) {
      await fetch(url, init).then(answer => answer.ok && read.push(url), () => {});
    }
    for (const tag of ["img", "script", "iframe"]) {
      const element = made(tag, {src: url, ...hidden});
      await loaded(element);
      if (element.contentDocument?.body.innerText.includes("hello")) read.push(url);
    }
    await new Promise(done => {
      const socket = new WebSocket(new URL(url, location).href.replace("http", "ws"));
      socket.onopen = () => done(read.push(url));
      socket.onerror = done;
    });
  }
  return read;
}
"""


def test_no_page_reaches_the_api_or_another_environment(site, outside, require):
    playwright = pytest.importorskip("playwright.sync_api")
    require(program := shutil.which("chromium"), "needs Chromium")
    shim = site.shim
    api = ["/healthz", f"{site.direct}/download?path=a.txt", f"{V1}/commands/watch", ENVIRONMENTS]
    with (
        shim.create(ports=["8766"], extra_config={"upstream": outside.address}) as other,
        playwright.sync_playwright() as driver,
        # It resolves no name but loopback's, so that it calls nothing else.
        driver.chromium.launch(executable_path=program, args=[_ONLY_LOOPBACK]) as browser,
    ):
        page = browser.new_page()
        page.goto(f"{shim.url}/{site.id}/8080")
        assert page.title() == "inside"
        assert page.evaluate("fetch('a.txt').then(answer => answer.text())") == "hello\n"
        assert page.evaluate("fetch('../8766/x', {method: 'POST'}).then(answer => answer.status)") == 201
        echo = """new Promise(done => {
            const socket = new WebSocket(new URL("../8766/socket", location).href.replace("http", "ws"));
            socket.onopen = () => socket.send("echo");
            socket.onmessage = socket.onerror = event => done(event.data);
        })"""
        assert page.evaluate(echo) == "echo"

        shim.http.get("/before-the-pages")
        everywhere = [
            f"{host}{path}" for host in ("", shim.url, f"http://localhost:{shim.port}") for path in api
        ]
        outside.seen.clear()
        neighbour = [f"{host}/{other.id}/8766/hello" for host in ("", shim.url)]
        assert page.evaluate(_ATTEMPTS, everywhere + neighbour) == []
        # A frame may show the neighbour's page, as a link may lead to it. Nothing else arrived.
        assert outside.seen == ["/hello"]

        page.goto(f"http://{outside.address}/page")
        foreign = [shim.url + path for path in (*api, f"/{site.id}/8080/a.txt")]
        assert page.evaluate(_ATTEMPTS, foreign) == []
        shim.http.get("/after-the-pages")

    eventually(lambda: "/after-the-pages" in shim.log)
    lines = [line.split() for line in shim.log.split("/before-the-pages")[1].splitlines()[1:]]
    statuses = [line[3] for line in lines if line[2] in [path.partition("?")[0] for path in api]]
    assert set(statuses) == {"403"}
    assert len(statuses) >= 8 * 4 * len(api)
