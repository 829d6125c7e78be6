"""The yr actor of one environment: it starts the guest and carries bytes to and from it.

yr copies this class by value to a node that does not have our package. So it may use the standard
library and its arguments, and nothing else from this module.
"""

import contextlib
import os
import select
import signal
import socket
import subprocess
import sys
import threading

import yr


@yr.instance
class GuestActor:
    """Methods return something other than None, which is how yr reports a timeout."""

    def start(self, wrapper: list[str], python: str | None, bundle: bytes, greeting: bytes) -> bool:
        """Run the zipped guest package `bundle`, and send it `greeting` first."""
        env = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
        env["MALLOC_ARENA_MAX"] = "1"  # Otherwise each thread of the guest keeps its own freed memory.
        self._turn = 0
        self._turn_changed = threading.Condition()
        self._socket, theirs = socket.socketpair()
        for end in (self._socket, theirs):  # Fewer yr calls for a large payload. The kernel may grant less.
            end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**20)
        with theirs, open(os.memfd_create("guest"), "wb") as archive:
            archive.write(bundle)
            archive.flush()
            boot = f"import sys; sys.path.append('/proc/self/fd/{archive.fileno()}'); import guest.main as m"
            self._process = subprocess.Popen(
                [*wrapper, python or sys.executable, "-I", "-S", "-B", "-Xutf8", "-c", f"{boot}; m.main()"],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                pass_fds=[archive.fileno()],
                env=env,
                start_new_session=True,
            )
        with contextlib.suppress(ConnectionError):  # stop() tells why it left.
            self._socket.sendall(greeting)
        return True

    def exchange(self, order: tuple[int, bytes, int]) -> bytes:
        """Write `data`, then wait for up to about `listen` bytes from the guest if that is not 0.

        Calls run on several threads, so `turn` numbers those that write. yr charges for each argument.
        """
        turn, data, listen = order
        received = b""
        if data:
            with self._turn_changed:
                while turn > self._turn:
                    self._turn_changed.wait()
                try:
                    received = self._write(memoryview(data), listen)
                finally:
                    self._turn += 1
                    self._turn_changed.notify_all()
        return received or (self._read(listen) if listen else b"")

    def stop(self, patience: float) -> str:
        """End the guest and all its processes. Return what it or its wrapper complained of."""
        if not hasattr(self, "_process") or self._socket.fileno() < 0:
            return ""
        self._socket.shutdown(socket.SHUT_RDWR)
        with self._turn_changed:  # An exchange may be waiting for one that the network lost.
            self._turn = sys.maxsize
            self._turn_changed.notify_all()
        try:
            complaint = self._process.communicate(timeout=patience)[1]
        except subprocess.TimeoutExpired:
            # The launcher (bubblewrap or the guest's keeper) clears up once its children are dead.
            for pid in filter(str.isdigit, os.listdir("/proc")):
                with contextlib.suppress(OSError), open(f"/proc/{pid}/status", "rb") as status:
                    if b"\nPPid:\t%d\n" % self._process.pid in status.read():
                        os.kill(int(pid), signal.SIGKILL)
            self._process.send_signal(signal.SIGCONT)
            complaint = self._process.communicate()[1]
        self._socket.close()
        return complaint.decode(errors="replace").strip()

    def _write(self, data: memoryview, listen: int) -> bytes:
        # The guest may be blocked writing to us, so a listener reads while it cannot write.
        received = []
        while True:
            try:
                data = data[self._socket.send(data, socket.MSG_DONTWAIT) :]
            except BlockingIOError:
                poller = select.poll()
                poller.register(self._socket, select.POLLOUT | (select.POLLIN if listen else 0))
                if poller.poll()[0][1] & select.POLLIN:
                    received.append(self._read(listen))
            if not data:
                return b"".join(received)

    def _read(self, most: int) -> bytes:
        # Up to 128 KiB, a buffer comes from the heap; a larger one is mapped afresh for every read.
        step = 120 * 2**10
        pieces = [self._socket.recv(step)]
        if not pieces[0]:
            raise EOFError("the guest closed its channel")
        if len(pieces[0]) == step:
            with contextlib.suppress(BlockingIOError):
                while pieces[-1] and len(pieces) * step < most:
                    pieces.append(self._socket.recv(step, socket.MSG_DONTWAIT))
        return b"".join(pieces)
