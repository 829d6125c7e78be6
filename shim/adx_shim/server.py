"""The gunicorn configuration. Use it as `gunicorn -c python:adx_shim.server`, as `adx-shim serve` does."""

import os
import socket
import sys
from typing import Any

from gunicorn.app.base import BaseApplication
from gunicorn.errors import HaltServer

from adx_shim import limits
from adx_shim.environments.state import StateDirectory
from adx_shim.errors import Refused
from adx_shim.settings import DEFAULT_BIND, Settings, is_loopback
from adx_shim.worker import application

_MAX_FAILED_STARTS = 3

# gunicorn reads the names below as its settings.
wsgi_app = "adx_shim.worker:application"
worker_class = "adx_shim.worker.Worker"
workers = 1
bind = os.environ.get("ADX_SHIM_BIND") or DEFAULT_BIND
proc_name = "adx-shim"
loglevel = "warning"
# The worker's heartbeat is a file, and a full disk must not keep the shim from starting.
worker_tmp_dir = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
control_socket_disable = True
asgi_lifespan = "off"
forwarded_allow_ips = ""
# The tests run on this one. gunicorn would pick its C parser, which has no wheels, if that is installed.
http_parser = "python"
# Work whose caller has gone is cancelled after this many seconds.
asgi_disconnect_grace_period = 1
timeout = limits.STALL_SECONDS
keepalive = limits.KEEP_ALIVE_SECONDS
limit_request_line = limits.MAX_REQUEST_LINE_BYTES
websocket_max_message_size = limits.MAX_SOCKET_MESSAGE_BYTES
# Requests drain, then changes under way, then guests stop.
graceful_timeout = 2 * limits.DRAIN_SECONDS + 5


def on_starting(arbiter: Any) -> None:
    """Refuse what cannot work, and claim the state directory for this master and its workers."""
    try:
        _check_configuration(arbiter.cfg)
        settings = Settings.load()
        for address in arbiter.cfg.address:
            _check_free(address)
        StateDirectory(settings.state_path).claim(settings.mode)
    except (Refused, OSError) as refusal:
        print(f"adx-shim: {refusal}", file=sys.stderr)
        sys.exit(2)


def child_exit(arbiter: Any, worker: Any) -> None:
    """gunicorn would replace a worker that crashes as it starts for ever."""
    arbiter.failed_starts = 0 if worker.served[0] else getattr(arbiter, "failed_starts", 0) + 1
    if arbiter.failed_starts >= _MAX_FAILED_STARTS and arbiter.LISTENERS and not arbiter.WORKERS:
        raise HaltServer("the worker keeps dying as it starts; PYTHONFAULTHANDLER=1 shows where", 2)


class Application(BaseApplication):  # type: ignore[misc]
    """gunicorn with these settings alone: no command line, no variables of its own, no file."""

    def load_config(self) -> None:
        for name in self.cfg.settings.keys() & globals().keys():
            self.cfg.set(name, globals()[name])

    def load(self) -> Any:
        return application


def _check_configuration(configuration: Any) -> None:
    if configuration.workers != 1:
        raise Refused("environments live in one process, so the shim needs exactly one worker")
    if configuration.worker_class_str != worker_class:
        raise Refused(f"the shim needs its own worker class, {worker_class}")
    if configuration.max_requests:
        raise Refused("--max-requests would end every running command each time it is reached")
    if configuration.uid != os.geteuid():
        raise Refused("start gunicorn as the user who owns the state directory, and leave out --user")
    for text, address in zip(configuration.bind, configuration.address, strict=True):
        if not (isinstance(address, tuple) and is_loopback(address[0])):
            raise Refused(f"the shim serves loopback only, and {text} is not a loopback address")


def _check_free(address: tuple[str, int]) -> None:
    """gunicorn would retry for five seconds."""
    try:
        socket.create_server(address, family=socket.AF_INET6 if ":" in address[0] else socket.AF_INET).close()
    except (OSError, OverflowError) as error:
        raise Refused(f"cannot listen on {address[0]}:{address[1]}: {error}") from None
