"""What every process that the harness starts has in common."""

import ctypes
import signal
import sys

PR_SET_PDEATHSIG = 1


def as_child() -> None:
    """Run in a child before it starts. It stops even if the harness is killed, and it inherits no ignored
    signal: a server would pass that on to its commands, and be blamed for it."""
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGTERM)
