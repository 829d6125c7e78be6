"""A small ADX server for tests: python small_server.py PORT TOKEN CONTRACT_FOLDER.

A model wrote it from the OpenAPI files alone, so its ids, wording and order are its own.
`PUT /bugs` takes the list of bugs to switch on. Below `/bare` it serves one environment with no gateway.
It runs commands and deletes paths as told, and its environments share one filesystem: keep it in a jail.
"""

import base64
import contextlib
import copy
import errno
import fnmatch
import io
import json
import os
import queue
import re
import secrets
import select
import shutil
import signal
import stat
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
from concurrent.futures import Future
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote

import jsonschema_rs
import yaml

ALIASES = {
    "process.run": "process.exec", "process.send_stdin": "process.stdin", "file.info": "file.stat",
    "file.upload.chunk": "file.write_chunk", "file.download.chunk": "file.read_chunk",
    "file.make_dir": "file.mkdir",
}  # fmt: skip
ERRNO_STATUS = {errno.ENOENT: 404, errno.EACCES: 403, errno.EPERM: 403, errno.EROFS: 403}
bugs = set()
validators, environments, creates = {}, {}, {}


def bug(name):
    return name in bugs


class Refusal(Exception):
    def __init__(self, status, text, code="UNACCEPTABLE"):
        super().__init__(text)
        self.status, self.code = status, code


def load_contract():
    def validator(components, name):
        schema = {"$ref": f"#/components/schemas/{name}", "components": components}
        return jsonschema_rs.Draft202012Validator(schema)

    plane, control = copy.deepcopy(COMPONENTS)
    schemas = plane["schemas"]
    for bound in ("minimum", "maximum"):  # A limit out of range is to be clamped, not refused.
        del schemas["FileReadChunkArgs"]["properties"]["limit"][bound]
        if bug("search-any-depth"):
            del schemas["FileSearchArgs"]["properties"]["depth"][bound]
    if bug("create-accepts-unknown-field"):
        del control["schemas"]["CreateEnvironmentRequest"]["additionalProperties"]
    validators[None] = validator(control, "CreateEnvironmentRequest")
    for name, schema in schemas.items():
        if "x-adx-result-schema" in schema:
            validators.update(dict.fromkeys(schema["properties"]["action"]["enum"], validator(plane, name)))


def validate(action, value):
    for problem in validators[action].iter_errors(value):
        raise Refusal(422, problem.message[:200])


def natural(text, what, low=0, high=2**63 - 1):
    if not re.fullmatch(r"[0-9]{1,19}", text) or not low <= int(text) <= high:
        raise Refusal(422, f"{what} wants a whole number from {low} to {high}")
    return int(text)


def once(table, key, request, work):
    """Run work once per key; a concurrent retry waits for the first outcome."""
    mine = Future()
    first_request, outcome = table.setdefault(key, (request, mine))
    if first_request != request:
        raise Refusal(409, "that id is spoken for by other arguments", "COMMAND_CONFLICT")
    if outcome is mine:
        try:
            mine.set_result(work())
        except Exception as problem:
            del table[key]  # Nothing happened, so the id is free again.
            mine.set_exception(problem)
    return outcome.result()


def regular(path):
    """Opening a FIFO or reading a device may never end."""
    if os.path.exists(path) and not os.path.isfile(path):
        raise Refusal(409, f"<{path}> is no ordinary file")
    return path


def writable(path):
    os.makedirs(os.path.dirname(path), exist_ok=True)
    return regular(path)


def describe(path):
    info = os.lstat(path)
    kind = {stat.S_IFDIR: "dir", stat.S_IFLNK: "symlink"}.get(stat.S_IFMT(info.st_mode), "file")
    mode = format(stat.S_IMODE(info.st_mode), "d" if bug("mode-in-decimal") else "03o")
    shown = os.fsencode(path).decode(errors="replace")
    return {"name": os.path.basename(shown.rstrip("/")), "path": shown, "type": kind, "size": info.st_size,
                "permissions": mode, "modified_time": int(info.st_mtime)}  # fmt: skip


def walk(folder, depth):
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name, reverse=True):
        if depth > 1 and entry.is_dir(follow_symlinks=False):
            yield from walk(entry.path, depth - 1)
        yield entry.path


class Command:
    def __init__(self, name, text, cwd, variables, deadline, stdin=False, stall=False):
        self.name, self.text, self.pid, self.status = name, text, -1, "RUNNING"
        self.output, self.input = (bytearray(), bytearray()), None
        self.code = self.ending = self.failure = None
        self.done = threading.Event()
        try:
            self.child = subprocess.Popen(
                ["/bin/sh", "-c", text], cwd=cwd, env=variables, start_new_session=True,
                stdin=subprocess.PIPE if stdin else subprocess.DEVNULL,
                stdout=subprocess.PIPE, stderr=subprocess.PIPE,
            )  # fmt: skip
        except (OSError, ValueError) as problem:
            self.status, self.failure = "FAILED", f"never launched: {problem}"
            self.done.set()
            return
        self.pid = self.child.pid
        if stdin:  # Queued, so that a command which does not read cannot hold up a request.
            self.input = queue.SimpleQueue()
            threading.Thread(target=self.feed, args=(self.input,), daemon=True).start()
        threading.Thread(target=self.watch, args=(deadline, stall), daemon=True).start()

    def feed(self, source):
        with contextlib.suppress(OSError), self.child.stdin as pipe:
            for data in iter(source.get, None):
                pipe.write(data)
                pipe.flush()

    def close_input(self):
        source, self.input = self.input, None
        if source:
            source.put(None)

    def watch(self, deadline, stall):
        pipes = dict(zip((self.child.stdout, self.child.stderr), self.output, strict=True))
        began = time.monotonic()
        # Exit, not end of file, finishes a command: a background child may keep the pipes open.
        while pipes or not self.done.is_set():
            if deadline is not None and time.monotonic() - began >= deadline:
                self.stop("TIMED_OUT")
            code = self.child.poll()
            watched = [] if stall and code is None else list(pipes)
            for pipe in select.select(watched, [], [], 0.01 if code is None or self.done.is_set() else 0)[0]:
                if data := os.read(pipe.fileno(), 1 << 20):
                    pipes[pipe] += (
                        data.decode(errors="replace").encode() if bug("output-decoded-in-pieces") else data
                    )
                else:
                    del pipes[pipe]
                    pipe.close()
            if code is not None and not self.done.is_set():
                self.code, self.status = code, self.ending or ("FAILED" if code else "SUCCEEDED")
                self.done.set()
                self.close_input()

    def stop(self, ending):
        if self.done.is_set():
            return False
        self.ending = self.ending or ending
        with contextlib.suppress(ProcessLookupError):
            (os.kill if bug("kill-spares-children") else os.killpg)(self.pid, signal.SIGKILL)
        return True

    def result(self):
        stdout, stderr = (bytes(stream).decode(errors="replace") for stream in self.output)
        number = -self.code if self.code and self.code < 0 else None
        code = 128 + number if number else self.code
        return {"stdout": stdout, "stderr": stderr, "exit_code": code, "exit_signal": number}

    def record(self, by_pid=False):
        status = self.status
        running = status == "RUNNING"
        record = dict(self.result(), command_id=self.name, pid=self.pid, cmd=self.text, running=running)
        record.update(state_version=10 if running else 20)
        record.update(status=("running" if running else "done") if by_pid else status)
        if running:
            record.update(exit_code=None, exit_signal=None)
        if self.failure:
            record.update(error_code="SPAWN_FAILED", error_message=self.failure)
        return record


class Environment:
    def __init__(self, request):
        self.home = tempfile.mkdtemp(prefix="berth.")
        self.cwd = request.get("cwd", self.home)
        self.variables = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": self.home, **request.get("env", {})}
        if bug("variables-shared"):
            self.variables |= {
                name: text for other in list(environments.values()) for name, text in other.variables.items()
            }
        self.commands, self.execs, self.starts, self.replies, self.parts = {}, set(), {}, {}, {}
        if not bug("create-skips-cwd"):
            os.makedirs(self.cwd, exist_ok=True)

    def close(self):
        for command in [] if bug("delete-leaves-commands") else [*self.commands.values(), *self.execs]:
            command.stop("KILLED")
        shutil.rmtree(self.home, ignore_errors=True)

    def at(self, path):
        if "\0" in path:
            raise Refusal(422, "a path cannot hold NUL")
        return os.path.join(self.cwd, path)

    def launch(self, name, args, deadline, **how):
        cwd = os.path.join(self.cwd, args.get("cwd") or args.get("working_dir") or "")
        variables = {**self.variables, **(args.get("env") or {}), **(args.get("envs") or {})}
        if bug("exec-drops-env"):
            variables = {**self.variables, **(args.get("envs") or {})}
        return Command(name, args.get("command") or args.get("cmd", ""), cwd, variables, deadline, **how)

    def find(self, command_id=None, pid=None):
        for command in list(self.commands.values()):
            if command.name == command_id if command_id else command.pid == pid > 0:
                return command
        raise Refusal(404, "nothing was started under that identity", "COMMAND_NOT_FOUND")

    def process_exec(self, **args):
        command = self.launch("", args, args.get("timeout"), stall=bug("exec-pipe-deadlock"))
        self.execs.add(command)
        command.done.wait()
        self.execs.discard(command)
        result = command.result()
        if bug("exec-bad-utf8"):
            result["stdout"] = command.output[0].decode()
        if command.failure or command.ending == "TIMED_OUT":
            result.update(exit_code=-1, stderr=result["stderr"] + (command.failure or "[out of time]"))
        return result

    def process_start(self, command_id=None, **args):
        name = command_id or f"job:{secrets.token_hex(4).upper()}"

        def start():
            self.commands[name] = self.launch(name, args, args.get("timeout") or None, stdin=stdin)
            return self.commands[name]

        stdin = args.pop("want_stdin", False)
        command = start() if bug("start-retry-reruns") else once(self.starts, name, (args, stdin), start)
        if bug("starts-pending"):  # No bug by the contract.
            return {"command_id": name, "pid": 0, "status": "PENDING", "error": None, "error_code": None}
        return command.record()

    def process_poll(self, wait_timeout=0, **who):
        command = self.find(**who)
        command.done.wait(min(wait_timeout, threading.TIMEOUT_MAX))
        record = command.record(by_pid="command_id" not in who)
        if bug("poll-drains"):
            command.output[0].clear()
        return record

    def process_get(self, **who):
        if bug("get-prefers-pid") and "pid" in who:
            who.pop("command_id", None)
        return self.find(**who).record(by_pid="command_id" not in who)

    def process_wait(self, timeout=threading.TIMEOUT_MAX, **who):
        command = self.find(**who)
        if command.done.wait(min(timeout, threading.TIMEOUT_MAX)):
            return command.record(by_pid="command_id" not in who)
        if bug("wait-timeout-kills"):
            command.stop("TIMED_OUT")
        return {
            "status": "running",
            "error_code": "WAIT_TIMEOUT",
            "error_message": "still at it",
            "error": None,
        }

    def process_kill(self, **who):
        try:
            command = self.find(**who)
        except Refusal:
            return {"status": "NOT_FOUND", "killed": False, "error_code": None, "error": None}
        killed = command.stop("KILLED") or bug("kill-exited-true")
        command.done.wait(5)
        status = "KILLED" if killed else "ALREADY_EXITED"
        return {"status": status, "killed": killed, "error_code": None, "error": None}

    def process_stdin(self, data="", eof=False, **who):
        command = self.find(**who)
        if not (source := command.input):
            raise Refusal(410, "this command takes no input now", "INPUT_GONE")
        if not (eof and bug("stdin-eof-drops-data")):
            source.put(data.encode())
        if eof and not bug("stdin-never-ends"):
            command.close_input()
        return {"error": None}

    def process_list(self):
        records = [command.record() for command in list(self.commands.values())[::-1]]
        records = [record for record in records if record["running"] or not bug("processes-only-running")]
        records = [dict(record, running=True) for record in records] if bug("processes-stale") else records
        if bug("processes-lack-signal"):
            records = [{k: v for k, v in r.items() if k != "exit_signal" or v} for r in records]
        return {"processes": records}

    def process_capabilities(self):
        return {"protocol_version": 1, "capabilities": []}

    def file_read(self, path, binary=False):
        data = Path(regular(self.at(path))).read_bytes()
        try:
            return {"data": data.hex() if binary else data.decode(), "error": None}
        except UnicodeDecodeError:
            raise Refusal(406, "not text; ask for it as binary") from None

    def file_write(self, path, data, binary=False):
        if binary and (len(data) % 2 or re.search(r"[^0-9a-fA-F]", data)):
            raise Refusal(422, "binary data wants pairs of hex digits")
        data, path = bytes.fromhex(data) if binary else data.encode(), writable(self.at(path))
        with open(path, "r+b" if bug("write-keeps-tail") and os.path.exists(path) else "wb") as file:
            file.write(data)
        return {
            "name": os.path.basename(path),
            "path": path,
            "type": "file",
            "size": len(data),
            "error": None,
        }

    def file_write_chunk(self, path, data, offset=0):
        data, path = bytes.fromhex(data), writable(self.at(path))
        later = os.O_APPEND if bug("chunk-appends") else 0
        flags = os.O_WRONLY | os.O_CREAT | (later if offset else os.O_TRUNC)
        with open(os.open(path, flags, 0o666), "wb") as file:
            file.seek(offset)
            file.write(data)
        return {"path": path, "offset": offset, "bytes_written": len(data), "error": None}

    def file_read_chunk(self, path, offset=0, limit=65536):
        with open(path := regular(self.at(path)), "rb") as file:
            file.seek(offset)
            data = file.read(max(1, min(limit, 4 << 20)))
            eof = not file.read(1)
        return {
            "path": path,
            "offset": offset,
            "data": data.hex(),
            "bytes_read": len(data),
            "eof": eof,
            "error": None,
        }

    def file_list(self, path, depth=1):
        depth += bug("list-too-deep") and depth > 1
        return {"entries": [describe(found) for found in walk(self.at(path), depth)], "error": None}

    def file_search(self, path, pattern="*", exclude_patterns=(), depth=64, max_results=1000,
                    max_entries=100000, timeout_ms=10000):  # fmt: skip
        def failure(code, text):
            return {"entries": [], "error_code": code, "error": text}

        def matches(found, glob):
            return fnmatch.fnmatchcase(found, glob) or fnmatch.fnmatchcase(os.path.basename(found), glob)

        if len(path.encode()) > 4096 or any(len(p.encode()) > 1024 for p in (pattern, *exclude_patterns)):
            return failure("INVALID_ARGUMENT", "too many bytes in a path or glob")
        root, hits, seen, end = self.at(path), [], 0, time.monotonic() + timeout_ms / 1000
        try:
            for seen, found in enumerate(walk(root, depth) if os.path.isdir(root) else (), 1):
                above = [found, *map(str, Path(found).parents if bug("search-prunes") else ())]
                is_excluded = any(matches(each, glob) for each in above for glob in exclude_patterns)
                if matches(found, pattern) and not is_excluded:
                    hits.append(describe(found))
                if seen > max_entries or (len(hits) > max_results and not bug("search-partial")):
                    return failure("RESOURCE_EXHAUSTED", "more than was allowed for")
                if time.monotonic() > end:
                    return failure("DEADLINE_EXCEEDED", "out of time")
        except OSError as problem:
            code = "PERMISSION_DENIED" if isinstance(problem, PermissionError) else "FILESYSTEM_ERROR"
            return failure(code, str(problem))
        hits.sort(key=lambda hit: hit["path"])
        return {"entries": hits[:max_results], "scanned_entries": seen, "error": None}

    def file_exists(self, path):
        return {"exists": os.path.lexists(self.at(path))}

    def file_stat(self, path):
        return dict(describe(self.at(path)), error=None)

    def file_remove(self, path):
        path = self.at(path)
        (shutil.rmtree if stat.S_ISDIR(os.lstat(path).st_mode) else os.unlink)(path)
        return {"error": None}

    def file_rename(self, old_path, new_path):
        if bug("rename-missing-crashes") and not os.path.lexists(self.at(old_path)):
            raise KeyError(old_path)
        os.rename(self.at(old_path), self.at(new_path))
        if (
            bug("rename-copies")
            and os.path.isfile(self.at(new_path))
            and not os.path.lexists(self.at(old_path))
        ):
            shutil.copy2(self.at(new_path), self.at(old_path), follow_symlinks=False)
        return self.file_stat(new_path)

    def file_mkdir(self, path):
        existed = os.path.isdir(self.at(path))
        os.makedirs(self.at(path), exist_ok=True)
        return {"created": not existed, "error": None}

    def upload(self, path, query, body):
        offset = natural(query.get("offset", "0"), "offset")
        if "uploadId" in query:
            kind, part = self.parts.get(key := (path, query["uploadId"]), (query.get("type"), b""))
            offset = offset if "offset" in query else len(part)
            if offset > len(part):
                raise Refusal(416, f"a gap would open after byte {len(part)}")
            part = part[:offset] + body + part[offset + len(body) :]  # Overlap is taken as a resend.
            self.parts[key] = kind, part
            return {"ok": True, "uploadId": key[1], "offset": len(part)}
        if offset:
            raise Refusal(422, "an offset needs an uploadId")
        return self.publish(path, query.get("type"), body)

    def publish(self, path, kind, data):
        if kind == "tar":
            try:
                with tarfile.open(fileobj=io.BytesIO(data)) as archive:
                    os.makedirs(path, exist_ok=True)
                    archive.extractall(path, filter="tar")
            except (tarfile.TarError, EOFError, KeyError):
                raise Refusal(415, "that archive cannot be unpacked") from None
        else:
            path = os.path.realpath(writable(path))
            draft = Path(os.path.dirname(path), f".draft{secrets.token_hex(6)}")
            draft.write_bytes(data)
            draft.replace(path)
        return {"ok": True, "size": len(data)}

    def commit(self, path, query):
        total = natural(query["totalSize"], "totalSize") if "totalSize" in query else None
        if (key := (path, query["uploadId"])) not in self.parts:
            raise Refusal(404, "no bytes were sent under that uploadId")
        kind, part = self.parts[key]
        if total not in (None, len(part)) and not bug("commit-ignores-size"):
            raise Refusal(409, f"{len(part)} bytes are here, not {total}")
        result = self.publish(path, kind, part)
        self.parts.pop(key, None)
        return dict(result, uploadId=key[1])

    def download(self, path, query, wanted):
        span = re.fullmatch(r"bytes=([0-9]+)-([0-9]*)", wanted or "")
        if wanted is not None and not span:
            raise Refusal(422, "unreadable Range")
        if query.get("type") == "tar":
            with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
                for item in walk(path, 1) if os.path.isdir(path) else [path]:
                    archive.add(item, os.path.basename(item))
            data = buffer.getvalue()
        else:
            data = Path(regular(path)).read_bytes()
        if not span:
            return 200, data, {}
        first, last = int(span[1]), min(int(span[2] or len(data)), len(data) - 1)
        if first > last:
            raise Refusal(416, "no bytes lie in that range")
        stop = last if span[2] and bug("range-end-exclusive") else last + 1
        return 206, data[first:stop], {"Content-Range": f"bytes {first}-{last}/{len(data)}"}


def envelope(result):
    return {
        "code": 200,
        "message": "so be it",
        "data": base64.b64encode(json.dumps(result).encode()).decode(),
    }


def whole_or_float(text):
    """JSON Schema counts 2.0 as an integer, but seek and slices do not."""
    return int(number) if (number := float(text)).is_integer() else number


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def log_message(self, *_):
        pass

    def read_body(self):
        if self.headers.get("Transfer-Encoding", "").lower() != "chunked":
            return self.rfile.read(natural(self.headers.get("Content-Length", "0"), "Content-Length"))
        chunks = []
        while size := int(self.rfile.readline().split(b";")[0], 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        while self.rfile.readline().strip():
            pass
        return b"".join(chunks)

    def identity(self, header):
        value = self.headers.get(header)
        if value is not None and not 1 <= len(value) <= 128:
            raise Refusal(422, f"{header} wants 1 to 128 characters")
        return value

    def document(self, body):
        if self.headers.get_content_type() != "application/json":
            raise Refusal(415, "send application/json")
        try:
            value = json.loads(body, parse_float=whole_or_float)
            json.dumps(value, allow_nan=False, ensure_ascii=False).encode()  # NaN and lone surrogates.
        except (ValueError, RecursionError):
            raise Refusal(422, "the body is not JSON") from None
        return value

    def control(self, route, body, request_id):
        self.identity("X-Request-Id")
        if self.command == "DELETE" and len(route) == 1:
            if route[0] not in environments:
                raise Refusal(404, "no such berth", "UNHEARD_OF")
            (environments.get if bug("delete-keeps-route") else environments.pop)(route[0]).close()
            return 200, envelope({"gone": route[0]}), {}
        if self.command != "POST" or route:
            raise Refusal(405 if len(route) < 2 else 404, "not offered here", "UNHEARD_OF")
        validate(None, request := self.document(body))
        if "snapshotId" in request:
            raise Refusal(404, "no snapshots are kept here", "UNHEARD_OF")
        if "user" in request or "group" in request:
            raise Refusal(422, "this runtime has one identity only")
        if request.get("idleAction") == "pause" or "readinessProbe" in request:
            raise Refusal(422, "this runtime has neither checkpoints nor entrypoints")

        def create():
            environments[name := f"B{secrets.token_hex(5).upper()}_berth"] = Environment(request)
            return {"environmentId": name, "status": "running", "requestId": request_id}

        result = create() if bug("create-retry-duplicates") else once(creates, request_id, request, create)
        if "text/event-stream" not in self.headers.get("Accept", ""):
            return 200, envelope(result), {}
        events = ("accepted", {"status": "creating", "requestId": request_id}), ("final", result)
        stream = "".join(f"event: {name}\ndata: {json.dumps(data)}\n\n" for name, data in events)
        return 200, stream.encode(), {"Content-Type": "text/event-stream"}

    def invoke(self, environment, body):
        key, request = self.identity("X-ADX-Request-ID"), self.document(body)
        action = request.get("action") if isinstance(request, dict) else None
        if not isinstance(action, str) or action not in validators:
            raise Refusal(422, "no such action")
        validate(action, request := {"args": {}, **request})
        method = getattr(environment, ALIASES.get(action, action).replace(".", "_"), None)
        if not method:
            raise Refusal(404, f"{action} is not offered here", "UNIMPLEMENTED")
        args, key = request["args"], key or request.get("requestId")
        return once(environment.replies if key else {}, key, (method, args), lambda: method(**args))

    def direct(self, name, route, query, body):
        if not (environment := environments.get(name)):
            raise Refusal(404, "no such berth", "UNHEARD_OF")
        natural(self.headers.get("X-ADX-Processing-Timeout-Ms", "1"), "the timeout", 1, 86400000)
        methods = {"healthz": "GET", "invoke": "POST", "upload": "POST", "upload/status": "GET",
                   "upload/commit": "POST", "download": "GET"}  # fmt: skip
        if methods.get(route) != self.command:
            raise Refusal(405 if route in methods else 404, "not offered here")
        if route in ("healthz", "invoke"):
            return 200, self.invoke(environment, body) if route == "invoke" else {"status": "ok"}, {}
        if not query.get("path") or not query.get("uploadId", "/" not in route):
            raise Refusal(422, "path or uploadId is lacking")
        if query.get("type", "file") not in ("file", "tar"):
            raise Refusal(422, "type is file or tar")
        path = environment.at(query["path"])
        if route == "download":
            return environment.download(path, query, self.headers.get("Range"))
        if route == "upload/status":
            _, part = environment.parts.get((path, query["uploadId"]), (None, b""))
            return 200, {"uploadId": query["uploadId"], "offset": len(part)}, {}
        if route == "upload/commit":
            return 200, environment.commit(path, query), {}
        return 200, environment.upload(path, query, body), {}

    def dispatch(self, request_id):
        body, (path, _, query) = self.read_body(), self.path.partition("?")
        offered = self.headers.get("Authorization", "").partition(" ")
        bearer = offered[2] if offered[0].lower() == "bearer" else None
        if (self.command, path) == ("PUT", "/bugs"):
            changed = bugs ^ set(json.loads(body))
            bugs.symmetric_difference_update(changed)
            if changed & {"search-any-depth", "create-accepts-unknown-field"}:
                load_contract()
            environments["bare"].commands.clear()
            return 200, {}, {}
        is_open = bug("download-needs-no-token") and path.endswith("/download")
        if TOKEN not in (bearer, self.headers.get("X-Auth")) and not is_open:
            raise Refusal(401, "who goes there?", "STRANGER")
        match [unquote(part) for part in path.split("/")[1:]]:
            case ["api", "environment", "v1", "environments", *route]:
                return self.control(route, body, request_id)
            case ["direct", name, *route] | ["bare" as name, *route]:
                query = dict(parse_qsl(query, keep_blank_values=True))
                return self.direct(name, "/".join(route), query, body)
        raise Refusal(404, "not offered here", "UNHEARD_OF")

    def failure(self, problem, request_id):
        status, code = 500, "MISHAP"
        if isinstance(problem, Refusal):
            status, code = problem.status, problem.code
        elif isinstance(problem, OSError):
            status, code = ERRNO_STATUS.get(problem.errno, 409), errno.errorcode.get(problem.errno, "EIO")
            # No bug by the contract, which allows any 4xx.
            status = 400 if bug("other-statuses") else status
        elif isinstance(problem, (ValueError, OverflowError)) and not isinstance(problem, UnicodeDecodeError):
            status, code = 422, "UNACCEPTABLE"  # Values the schema allows but the kernel does not.
        if self.path.startswith(("/direct/", "/bare/", "/api/environment/v1/commands/")):
            return status, {"error": str(problem), "error_code": code}, {}
        detail = {"code": code, "retry": "never", "outcome": "not_started", "requestId": request_id}
        return status, {"code": status, "message": str(problem), "error": detail}, {}

    def serve(self):
        request_id = self.headers.get("X-Request-Id") or f"ask.{secrets.token_hex(6)}"
        try:
            status, body, headers = self.dispatch(request_id)
        except Exception as problem:
            status, body, headers = self.failure(problem, request_id)
        kind = "application/octet-stream"
        if not isinstance(body, bytes):
            kind, body = "application/json", json.dumps(body, sort_keys=True).encode()
        headers = {"Content-Type": kind, "Content-Length": len(body), "X-Request-Id": request_id, **headers}
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = do_HEAD = do_OPTIONS = do_TRACE = serve  # noqa: N815


if __name__ == "__main__":
    PORT, TOKEN, FOLDER = sys.argv[1:]
    COMPONENTS = [
        yaml.load(Path(FOLDER, name).read_text(), yaml.CSafeLoader)["components"]
        for name in ("data-plane.yaml", "environment.yaml")
    ]
    load_contract()
    environments["bare"] = Environment({})
    ThreadingHTTPServer.request_queue_size = 128
    ThreadingHTTPServer(("127.0.0.1", int(PORT)), Handler).serve_forever()
