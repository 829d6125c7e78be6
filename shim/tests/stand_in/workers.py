"""Real `yr_runtime_main` workers, each in a bubblewrap sandbox, and the stream that each one dials."""

import asyncio
import contextlib
import os
import sys
import uuid
from pathlib import Path

import grpc

from stand_in.messages import SDK, Refusal, kind

StreamingMessage = kind("runtime_rpc.StreamingMessage")

_NOBODY = 65534
_SYSTEM = ("usr", "bin", "sbin", "lib", "lib32", "lib64", "libx32")
_ETC = ("alternatives", "ld.so.cache", "passwd", "group", "hosts", "nsswitch.conf", "terminfo")
_SOCKETS = "/run/yr"
# What yr's runtimes allow.
_MESSAGE_BYTES = 128 * 2**20


class Worker:
    """One instance. `request` is the `CreateRequest` that made it, and `root` is its writable `/`."""

    def __init__(self, request, root, sandboxed):
        self.request = request
        self.root = root
        self.sandboxed = sandboxed
        self.process = None
        self._outgoing = asyncio.Queue()
        self._answers = {}

    async def call(self, **fields):
        """Send a `CallRequest`, and return its `CallResult`."""
        self._outgoing.put_nowait(StreamingMessage(messageID=fields["requestID"], callReq=fields))
        answer = self._answers[fields["requestID"]] = asyncio.get_running_loop().create_future()
        return await answer

    async def converse(self, incoming, context):
        async def write():
            while True:
                await context.write(await self._outgoing.get())

        writer = asyncio.create_task(write())
        try:
            async for message in incoming:
                if message.WhichOneof("body") == "callResultReq":
                    self._outgoing.put_nowait(StreamingMessage(messageID=message.messageID, callResultAck={}))
                    if answer := self._answers.pop(message.callResultReq.requestID, None):
                        answer.set_result(message.callResultReq)
        finally:
            writer.cancel()

    def fail_calls(self, reason):
        while self._answers:
            self._answers.popitem()[1].set_exception(Refusal("ERR_INSTANCE_EXITED", reason))


class Node:
    """Starts workers. One has no network and sees only its root, the system's programs and Python."""

    def __init__(self, directory):
        self.directory = directory
        self.workers = {}
        self._watchers = {}

    async def __aenter__(self):
        (sockets := self.directory / "sockets").mkdir()
        sockets.chmod(0o755)
        options = [(f"grpc.max_{way}_message_length", _MESSAGE_BYTES) for way in ("send", "receive")]
        self._server = grpc.aio.server(options=options)
        stream = grpc.stream_stream_rpc_method_handler(
            self._accept, StreamingMessage.FromString, StreamingMessage.SerializeToString
        )
        service = grpc.method_handlers_generic_handler("runtime_rpc.RuntimeRPC", {"MessageStream": stream})
        self._server.add_generic_rpc_handlers([service])
        with contextlib.chdir(sockets):  # A socket's path has room for 107 bytes only.
            self._server.add_insecure_port("unix:fs.sock")
            await self._server.start()
        (sockets / "fs.sock").chmod(0o666)
        return self

    async def __aexit__(self, *_):
        await asyncio.gather(*map(self.end, list(self.workers)))
        await self._server.stop(0)

    def find(self, instance):
        if instance not in self.workers:
            raise Refusal("ERR_INSTANCE_NOT_FOUND", f"instance {instance} not found")
        return self.workers[instance]

    async def start(self, instance, request, sandboxed, files=None):
        """Run a worker and construct its actor. Those that are not `sandboxed` share one root."""
        if instance in self.workers:
            raise Refusal("ERR_INSTANCE_DUPLICATED", f"instance {instance} exists")
        root = self.directory / (f"root-{uuid.uuid4().hex}" if sandboxed else "node")
        worker = self.workers[instance] = Worker(request, root, sandboxed)
        self._watchers[instance] = asyncio.create_task(self._run(instance, worker, files))
        return await worker.call(
            isCreate=True,
            requestID=request.requestID,
            function=request.function,
            args=request.args,
            createOptions=request.createOptions,
        )

    async def end(self, instance):
        worker, watcher = self.find(instance), self._watchers[instance]
        while not (worker.process or watcher.done()):
            await asyncio.sleep(0.01)
        with contextlib.suppress(ProcessLookupError):
            worker.process.kill()
        await watcher

    async def _accept(self, incoming, context):
        await self.workers[dict(context.invocation_metadata())["instance_id"]].converse(incoming, context)

    async def _run(self, instance, worker, files):
        complaint = b""
        try:
            await (copy(files, worker.root) if files else asyncio.to_thread(_furnish, worker.root))
            worker.process = await asyncio.create_subprocess_exec(
                *self._command(worker.root),
                env=_variables(instance, worker.sandboxed),
                stdin=asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.STDOUT,
            )
            # The pipe closes once the sandbox's last process has gone.
            complaint = (await worker.process.communicate())[0]
        finally:
            del self.workers[instance], self._watchers[instance]
            worker.fail_calls(f"instance {instance} exited: {complaint[-500:].decode(errors='replace')}")
        if worker.sandboxed:
            await remove(worker.root)

    def _command(self, root):
        command = ["bwrap", "--die-with-parent", "--new-session", "--bind", root, "/", "--chdir", "/"]
        command += [f"--unshare-{space}" for space in ("pid", "net", "ipc", "uts")]
        command += ["--proc", "/proc", "--dev", "/dev", "--chmod", "1777", "/dev/shm"]
        for path in _shown():
            command += ["--ro-bind", path, path]
        command += ["--ro-bind", self.directory / "sockets", _SOCKETS]
        if os.geteuid() == 0:
            command += ["setpriv", f"--reuid={_NOBODY}", f"--regid={_NOBODY}", "--clear-groups"]
        # With -S, site-packages' .pth files are not read, so the worker cannot import our package.
        return [*command, os.path.realpath(sys._base_executable), "-S", "-m", "yr.main.yr_runtime_main"]


def _shown():
    """What a worker can read of this machine."""
    system = [Path("/", name) for name in _SYSTEM] + [Path("/etc", name) for name in _ETC]
    return [path for path in (*system, Path(sys.base_prefix).resolve(), SDK.parent) if path.exists()]


def _furnish(root):
    writable = [root, *(root / name for name in ("tmp", "var/tmp", "workspace"))]
    for directory in (*writable, root / "run", *(root / path.parent.relative_to("/") for path in _shown())):
        directory.mkdir(parents=True, exist_ok=True)
    if os.geteuid() == 0:
        for directory in writable:
            os.chown(directory, _NOBODY, _NOBODY)


def _variables(instance, sandboxed):
    variables = {
        "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
        "PYTHONPATH": str(SDK.parent),
        "HOME": "/tmp",  # The SDK crashes without one.
        "INSTANCE_ID": instance,
        "INIT_HANDLER": "yrlib_handler.init",
        "YR_RUNTIME_ID": f"runtime-{instance}",
        # The worker dials fs.sock in this directory. It wants these addresses too, and never uses them.
        "YR_DPOSIX_UDS": _SOCKETS,
        "POSIX_LISTEN_ADDR": "127.0.0.1:1",
        "YR_SERVER_ADDRESS": "127.0.0.1:1",
        "ENABLE_SERVER_MODE": "true",
        "YR_DATASYSTEM_DEPLOYED": "false",
        "YR_BYPASS_DATASYSTEM": "true",
        "YR_LOG_LEVEL": "ERROR",
        "YR_LOG_PATH": "/dev/shm",
        "GLOG_log_dir": "/dev/shm",
    }
    # yr's sandboxd executor sets this one, and its process executor does not.
    return variables | ({"YR_RT_WORKING_DIR": "/"} if sandboxed else {})


async def copy(source, target):
    await _succeed("cp", "-a", "--", source, target)


async def remove(path):
    await _succeed("sh", "-c", 'chmod -R u+rwX -- "$0"; rm -rf -- "$0"', path)


async def _succeed(*command):
    process = await asyncio.create_subprocess_exec(*command, stderr=asyncio.subprocess.PIPE)
    complaint = (await process.communicate())[1]
    if process.returncode:
        raise Refusal("ERR_INNER_SYSTEM_ERROR", complaint.decode(errors="replace"))
