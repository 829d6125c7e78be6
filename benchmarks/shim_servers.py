"""The servers that the shim's benchmark compares, and the small requests that wrk sends them.

Run as a program, inside the sandbox that `execd_throughput` makes, it times one row on execd.
"""

import base64
import contextlib
import http.client
import json
import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

RELEASE = "3aec2af"
HERE = Path(__file__).resolve().parent
MB = 10**6
ENVIRONMENTS = "/api/environment/v1/environments"
FIXTURE = """
head -c 1024 /dev/zero | tr '\\0' x > small
mkdir flat && (cd flat && seq -f 'file-%g.txt' 1000 | xargs touch)
for d in $(seq 100); do
    mkdir -p tree/$d && (cd tree/$d && touch found.log && seq -f 'file-%g.txt' 99 | xargs touch)
done
"""


class Row(NamedTuple):
    title: str
    action: str
    args: dict[str, str]
    connections: int
    floor: float
    # Text that a right answer from either server holds this many times.
    proof: tuple[str, int]


def rows(root: Path) -> list[Row]:
    read, true = {"path": f"{root}/small"}, {"cmd": "true"}
    search = {"path": f"{root}/tree", "pattern": "*.log"}
    return [
        Row("1 KB read, 1 connection", "file.read", read, 1, 0.75, ("x" * 1024, 1)),
        Row("1 KB read, 16 connections", "file.read", read, 16, 1.5, ("x" * 1024, 1)),
        Row("exec `true`, 1 connection", "process.exec", true, 1, 0.9, ('code":0', 1)),
        Row("exec `true`, 16 connections", "process.exec", true, 16, 1.2, ('code":0', 1)),
        Row("list 1,000 entries", "file.list", {"path": f"{root}/flat"}, 1, 4, ('"name"', 1000)),
        Row("search 10,000 files", "file.search", search, 1, 5, ('"name"', 100)),
    ]


class Server(NamedTuple):
    port: int
    pid: int

    @contextlib.contextmanager
    def open(self, method: str, path: str, body: Any = None) -> Iterator[http.client.HTTPResponse]:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request(method, path, body, {"Content-Type": "application/json"})
            response = connection.getresponse()
            if response.status != 200:
                sys.exit(f"{method} {path} gave {response.status}: {response.read()!r}")
            yield response

    def send(self, path: str, body: bytes | None) -> bytes:
        with self.open("GET" if body is None else "POST", path, body) as response:
            return response.read()

    def post(self, path: str, body: object) -> str:
        return self.send(path, json.dumps(body).encode()).decode()

    def sh(self, direct: str, script: str) -> str:
        result = json.loads(
            self.post(f"{direct}/invoke", {"action": "process.exec", "args": {"cmd": script}})
        )
        if result["exit_code"]:
            sys.exit(f"{script} gave {result}")
        return result["stdout"]

    def create(self, **fields: object) -> str:
        created = json.loads(base64.b64decode(json.loads(self.post(ENVIRONMENTS, fields))["data"]))
        return f"/direct/{created['environmentId']}"

    def memory(self, field: str = "Pss") -> int:
        """The sum, in bytes, over the server and everything below it. VmHWM is a process's peak."""
        table = subprocess.check_output(["ps", "-eo", "pid=,ppid="], text=True).split()
        parents = dict(zip(map(int, table[::2]), map(int, table[1::2]), strict=True))
        family = [self.pid]
        for member in family:
            family += [pid for pid, parent in parents.items() if parent == member]
        table = "smaps_rollup" if field == "Pss" else "status"
        text = "".join(Path(f"/proc/{pid}/{table}").read_text() for pid in family)
        return 1024 * sum(map(int, re.findall(rf"^{field}:\s+(\d+)", text, re.MULTILINE)))


@contextlib.contextmanager
def serving(command: Iterable[object], log: Path, **variables: str) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    argv = [str(word).replace("PORT", str(port)) for word in command]
    env = os.environ | {name: value.replace("PORT", str(port)) for name, value in variables.items()}
    with (
        log.open("w") as output,
        subprocess.Popen(argv, stdout=output, stderr=output, cwd=log.parent, env=env) as process,
    ):
        try:
            while process.poll() is None:
                with (
                    contextlib.suppress(ConnectionRefusedError),
                    socket.create_connection(("127.0.0.1", port)),
                ):
                    break
                time.sleep(0.05)
            else:
                sys.exit(log.read_text())
            yield Server(port, process.pid)
        finally:
            process.terminate()


def shim(directory: Path, **variables: str) -> contextlib.AbstractContextManager[Server]:
    directory.mkdir(exist_ok=True)
    serve = ["-m", "adx_shim", "serve", "--bind", "127.0.0.1:PORT", "--state-dir", directory / "state"]
    return serving([sys.executable, *serve], directory / "log", **variables)


def released_shim(directory: Path) -> contextlib.AbstractContextManager[Server]:
    directory.mkdir(exist_ok=True)
    source = subprocess.check_output(["git", "archive", RELEASE, "shim/adx_shim"], cwd=HERE.parent)
    subprocess.run(["tar", "-x"], input=source, cwd=directory, check=True)
    return shim(directory, PYTHONPATH=str(directory / "shim"))


def throughput(server: Server, path: str, row: Row, scratch: Path) -> float:
    request = {"action": row.action, "args": row.args}
    if server.post(path, request).replace(": ", ":").count(row.proof[0]) != row.proof[1]:
        sys.exit(f"wrong answer for {row.title}")
    script = scratch / "request.lua"
    script.write_text(f'wrk.method = "POST"\nwrk.body = [==[{json.dumps(request)}]==]\n')
    url = f"http://127.0.0.1:{server.port}{path}"
    report = subprocess.check_output(
        ["wrk", "-t1", f"-c{row.connections}", "-d1s", "-s", script, url], text=True
    )
    if "Non-2xx" in report or "Socket errors" in report:
        sys.exit(report)
    return float(report.partition("Requests/sec:")[2].split()[0])


def execd_throughput(binary: Path, root: Path, row: Row) -> float:
    """execd listens on every address, so it and wrk get a network of their own."""
    sandbox = ["bwrap", "--unshare-all", "--die-with-parent", "--ro-bind", "/", "/", "--dev", "/dev"]
    sandbox += ["--bind", root.parent, root.parent]
    return float(subprocess.check_output([*sandbox, sys.executable, __file__, binary, root, row.title]))


if __name__ == "__main__":
    work = Path(sys.argv[2])
    (chosen,) = (row for row in rows(work) if row.title == sys.argv[3])
    with serving([sys.argv[1]], work.parent / "execd.log", EXECD_HTTP_PORT="PORT") as execd:
        print(throughput(execd, "/invoke", chosen, work.parent))
