"""The yr actor of an environment on a cluster, where it outlives guests, connections and shims.

yr copies this class by value, as it does `GuestActor`, and the same rule holds for what it may use.
Instances and checkpoints keep the class that made them, so a change to a method needs a new
`Pointer.actor`.
"""

import concurrent.futures
import contextlib
import ctypes
import os
import shutil
import signal
import threading
from typing import Any

import yr

from adx_shim.engine.actor import GuestActor

# The first byte of an answer to `relay`.
DONE, FAILED, RUNNING = b"=", b"!", b"?"
# A repeat of an exchange that is still running holds a thread for no longer than this.
_REPEAT_WAIT_SECONDS = 1.0

_Guest = GuestActor.get_original_cls()  # type: ignore[attr-defined]


@yr.instance
class ClusterActor:
    """A call may arrive twice or late, so each can be repeated and names the `life` of the guest it means.

    Every answer is bytes, so that the shim need unpickle nothing that comes out of a sandbox.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._life = ""
        self._guest: Any = None
        # For the exchange that listens and the one that only writes: the latest number, and its answer.
        self._latest: dict[bool, tuple[int, concurrent.futures.Future[bytes]]] = {}

    def prepare(self, directory: str) -> bytes:
        """Keep `pkill python` from ending the instance.

        Answer two flags: whether sandboxd started it, and whether `directory` can be made or written to.
        """
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM):
            # Python's own call works on the main thread only.
            ctypes.CDLL(None).signal(number, ctypes.c_void_p(signal.SIG_IGN))
        with contextlib.suppress(OSError), open("/proc/self/comm", "w") as name:
            name.write("adx-instance")
        nearest = directory if os.path.exists(directory) else os.path.dirname(directory)
        return bytes(["YR_RT_WORKING_DIR" in os.environ, os.access(nearest, os.W_OK)])

    def begin(self, life: str, launch: tuple[list[str], str | None, bytes, bytes]) -> bytes:
        """Replace the guest, whose last caller may have left it in the middle of a frame."""
        with self._lock:
            if life != self._life:
                self._stop(0)
                guest = _Guest()
                guest.start(*launch)
                self._life, self._guest, self._latest = life, guest, {}
        return b""

    def relay(self, message: tuple[str, int, tuple[int, bytes, int]]) -> bytes:
        """Run the exchange that has this number once, however often it is asked for."""
        life, number, order = message
        with self._lock:
            guest, listens = self._guest, bool(order[2])
            latest = self._latest.get(listens)
            if life != self._life or (latest and latest[0] > number):
                return FAILED + b"another guest has taken its place"
            repeated = latest is not None and latest[0] == number
            if not repeated:
                self._latest[listens] = (number, concurrent.futures.Future())
            answer = self._latest[listens][1]
        if not repeated:
            try:
                answer.set_result(DONE + guest.exchange(order))
            except Exception as error:
                answer.set_result(FAILED + str(error).encode())
        try:
            return answer.result(_REPEAT_WAIT_SECONDS)
        except TimeoutError:
            return RUNNING

    def end(self, life: str, patience: float) -> bytes:
        with self._lock:
            return self._stop(patience) if life == self._life else b""

    def erase(self, directory: str) -> bytes:
        """Remove the files of an environment that has no sandbox to take them along."""
        with self._lock:
            self._stop(0)
        shutil.rmtree(directory, ignore_errors=True)
        return b""

    def _stop(self, patience: float) -> bytes:
        return str(self._guest.stop(patience)).encode() if self._guest else b""
