"""The architecture that the shim replaces: yr's stock sandbox behind a threaded http.server.

Usage: shim_baseline.py PORT. It validates nothing and isolates nothing.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import yr
from yr.sandbox.sandbox import SandboxInstance

yr.init(yr.Config(local_mode=True, server_address="127.0.0.1:1"))
sandbox = SandboxInstance.invoke()
ACTIONS = {
    "file.read": lambda args: sandbox.read_file.invoke(args["path"], "r"),
    "file.list": lambda args: sandbox.list_files.invoke(args["path"]),
    "file.search": lambda args: sandbox.search_files.invoke(args["path"], args["pattern"]),
    "process.exec": lambda args: sandbox.execute.invoke(args["cmd"]),
}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = json.dumps(yr.get(ACTIONS[request["action"]](request["args"]))).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Server(ThreadingHTTPServer):
    request_queue_size = 128


Server(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
