"""A bare server of two actions, started as an execd binary is. It is not execd.

`file.exists` of a path that ends in `hang` stops all its actions for good. One that ends in `crash` ends it.
"""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

running = threading.Event()


def invoke(action, args):
    if action == "process.exec":
        done = subprocess.run(args["cmd"], shell=True, capture_output=True, text=True)
        code, signal = (done.returncode, None) if done.returncode >= 0 else (-1, -done.returncode)
        return {"stdout": done.stdout, "stderr": done.stderr, "exit_code": code, "exit_signal": signal}
    if args["path"].endswith("crash"):
        os._exit(1)
    if args["path"].endswith("hang"):
        running.clear()
    return {"exists": os.path.exists(args["path"])}


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        status, result = 404, {"error": "not found"}
        if self.path == "/invoke":
            status, result = 200, invoke(**json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            running.wait()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(result).encode())

    do_GET = do_POST = do_DELETE = answer  # noqa: N815


if __name__ == "__main__":
    running.set()
    ThreadingHTTPServer.request_queue_size = 128
    ThreadingHTTPServer((sys.argv[1], int(os.environ["EXECD_HTTP_PORT"])), Handler).serve_forever()
