"""Measures a port and both forms of the tunnel beside a direct connection, in one run.

Every route has the same server and the same client, each a process of its own. Needs bubblewrap and the
official client. All traffic is on loopback.
"""

import argparse
import contextlib
import json
import os
import re
import shlex
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from urllib.parse import urlsplit

from adx_environment import ConnectionConfig, Environment

SERVER = """
import http.server, sys
BLOCK = bytes(2**20)
class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm, wbufsize = "HTTP/1.1", True, 2**16
    def do_GET(self):
        left = int(self.headers["Content-Length"] or 0)
        while left:
            left -= len(self.rfile.read(min(left, 2**20)))
        size = int(self.path[1:])
        self.send_response(200)
        self.send_header("Content-Length", size)
        self.end_headers()
        for start in range(0, size, 2**20):
            self.wfile.write(BLOCK[:size - start])
    do_PUT = do_GET
    def log_message(self, *_): pass
http.server.ThreadingHTTPServer.request_queue_size = 128
http.server.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""
CLIENT = """
import concurrent.futures, http.client, json, statistics, sys, time
address, prefix, mebibytes = sys.argv[1], sys.argv[2], int(sys.argv[3])
def timed(connection, size, sent=0):
    start = time.perf_counter()
    connection.request("PUT" if sent else "GET", f"{prefix}/{size}", [bytes(2**20)] * sent or None,
                       {"Content-Length": sent * 2**20} if sent else {})
    response = connection.getresponse()
    received = sum(map(len, iter(lambda: response.read(2**20), b"")))
    assert (response.status, received) == (200, size), (response.status, received)
    return time.perf_counter() - start
def series(count):
    connection = http.client.HTTPConnection(address)
    return [timed(connection, 1024) for _ in range(count)]
kept = statistics.median(series(200))
fresh = statistics.median(series(1)[0] for _ in range(100))
start = time.perf_counter()
list(concurrent.futures.ThreadPoolExecutor(16).map(series, [25] * 16))
parallel = 400 / (time.perf_counter() - start)
down = timed(http.client.HTTPConnection(address), mebibytes * 2**20)
up = timed(http.client.HTTPConnection(address), 0, mebibytes)
print(json.dumps([kept * 1e3, fresh * 1e3, parallel, mebibytes / down, mebibytes / up]))
"""
COLUMNS = ("1 KB, ms", "1 KB on a new connection, ms", "16 callers, req/s", "Down, MiB/s", "Up, MiB/s")


@contextlib.contextmanager
def running(*command: str, **options: object) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(command, text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def shim() -> Iterator[ConnectionConfig]:
    with tempfile.TemporaryDirectory() as directory, open(f"{directory}/log", "w+") as log:
        options = ("--bind", "127.0.0.1:0", "--dialect", "execd", "--state-dir", f"{directory}/state")
        with running(sys.executable, "-m", "adx_shim", "serve", *options, stderr=log) as process:
            while not (found := re.search(r"serving http://(\S+)", os.pread(log.fileno(), 4096, 0).decode())):
                if process.poll() is not None:
                    sys.exit(os.pread(log.fileno(), 4096, 0).decode())
                time.sleep(0.1)
            yield ConnectionConfig(server_address=found[1], token="unused", use_tls=False)


def client(url: str, mebibytes: int) -> list[str]:
    return ["/usr/bin/python3", "-c", CLIENT, urlsplit(url).netloc, urlsplit(url).path, str(mebibytes)]


@contextlib.contextmanager
def routes(mebibytes: int) -> Iterator[dict[str, Callable[[], str]]]:
    """For each route, a function that runs the client and returns what it printed."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    address = f"127.0.0.1:{port}"

    def outside(url: str) -> Callable[[], str]:
        return lambda: subprocess.check_output(client(url, mebibytes), text=True)

    def inside(environment: Environment) -> Callable[[], str]:
        def run() -> str:
            result = environment.commands.run(
                shlex.join(client("http://127.0.0.1:8766", mebibytes)), timeout=600
            )
            return result.stdout or sys.exit(result.stderr)

        return run

    with (
        running("/usr/bin/python3", "-c", SERVER, str(port)),
        shim() as connection,
        Environment(connection=connection, cpu=2000, port_forwardings=[8080]) as serving,
        Environment(connection=connection, cpu=2000, extra_config={"upstream": address}) as relayed,
        Environment(connection=connection, cpu=2000, upstream=address) as served,
    ):
        serving.commands.run(shlex.join(["python3", "-c", SERVER, "8080"]), background=True)
        time.sleep(2)
        yield {
            "Direct": outside(f"http://{address}"),
            "Port": outside(serving.get_port_url(8080)),
            "Tunnel, relayed by the shim": inside(relayed),
            "Tunnel, served by the client": inside(served),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--mebibytes", type=int, default=128, help="the size of the large bodies")
    arguments = parser.parse_args()
    with routes(arguments.mebibytes) as runs:
        rounds = [{name: json.loads(run()) for name, run in runs.items()} for _ in range(arguments.rounds)]
    print(f"| Route | {' | '.join(COLUMNS)} |\n|---{'|---' * len(COLUMNS)}|")
    for name in runs:
        cells = []
        for column, title in enumerate(COLUMNS):
            figure = statistics.median(each[name][column] for each in rounds)
            ratio = statistics.median(each[name][column] / each["Direct"][column] for each in rounds)
            text = f"{figure:.2f}" if title.endswith("ms") else f"{figure:,.0f}"
            cells.append(text if name == "Direct" else f"{text} ({ratio:.2g}x)")
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
