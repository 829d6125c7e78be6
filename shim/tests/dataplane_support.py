"""Fixtures and helpers for the data plane's tests. Some import it before pytest does: PYTEST_DONT_REWRITE."""

import contextlib
import json
import socket
import uuid
from urllib.parse import urlencode

import pytest
from websockets.sync.client import connect

from shim_process import Sandbox, eventually


class Workplace(Sandbox):
    """An environment whose working directory is `root`, with or without isolation."""

    def __init__(self, shim, **fields):
        super().__init__(shim, shim.create(**fields).id)
        self.root = self.sh("pwd").strip()
        self.py = shim.dialect == "py"

    def answer(self, action, headers=None, **args):
        response = self.invoke(action, headers, **args)
        return response.status_code, response.json()

    def post(self, body, **headers):
        return self.shim.http.post(f"{self.direct}/invoke", content=body, headers=headers)

    def upload(self, path, content, **query):
        return self.shim.http.post(f"{self.direct}/upload", params={"path": path, **query}, content=content)

    def download(self, path, headers=None, **query):
        return self.shim.http.get(f"{self.direct}/download", params={"path": path, **query}, headers=headers)

    def exists(self, path):
        return self.call("file.exists", path=path)["exists"]

    def start(self, command, **args):
        command_id = f"c-{uuid.uuid4().hex[:8]}"
        self.call("process.start", command_id=command_id, command=command, **args)
        return command_id

    def finish(self, command_id):
        return self.call("process.wait", command_id=command_id, timeout=30)

    def shell_result(self):
        def finished():
            result = self.call("shell.poll", session_id="s")
            return result["status"] == "done" and result

        return eventually(finished)

    def run_in_shell(self, command):
        self.call("shell.run", session_id="s", command=command)
        return self.shell_result()

    def open_socket(self, target):
        return connect(f"ws://{self.shim.address}{target}", proxy=None, open_timeout=30)

    def open_pty(self, *command, **query):
        return self.open_socket(f"{self.direct}/pty?{urlencode({'command': command, **query}, doseq=True)}")

    @contextlib.contextmanager
    def raw(self, method, target, headers="", body=b""):
        """Send these bytes on a connection of their own, and drop it at the end of the block."""
        with socket.create_connection(("127.0.0.1", self.shim.port), timeout=30) as connection:
            head = f"{method} {self.direct}{target} HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n"
            connection.sendall(head.encode() + body)
            yield connection

    def unanswered(self, action, headers="", **args):
        body = json.dumps({"action": action, "args": args}).encode()
        return self.raw("POST", "/invoke", f"{headers}Content-Length: {len(body)}\r\n", body)


def workplace_fixture(shim_fixture):
    @pytest.fixture
    def workplace(request):
        with Workplace(request.getfixturevalue(shim_fixture)) as made:
            yield made

    return workplace


@pytest.fixture
def either(shim):
    """An environment in each dialect in turn."""
    with Workplace(shim) as made:
        yield made


py = workplace_fixture("py_shim")
execd = workplace_fixture("execd_shim")
