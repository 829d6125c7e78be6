"""The addresses of a tunnel: the server it leads to, its port inside, and its socket for the client."""

import errno
import itertools
import re
import socket
from collections.abc import Iterable

from msgspec.structs import replace

from adx_shim.engine.backends import Reach
from adx_shim.errors import ApiError
from adx_shim.spec import Spec, Tunnel

# The platform's default, which the official client sends unless it is given another.
DEFAULT_PROXY_PORT = 8766
LOWEST_PROXY_PORT = 1024

_NAME = r"(?:[A-Za-z0-9_-]{1,63}\.)*[A-Za-z0-9_-]{1,63}\.?"
_UPSTREAM = re.compile(rf"(http://)?(?:\[([0-9A-Fa-f:.]+)\]|({_NAME}))(?::([1-9][0-9]{{0,4}}))?/?")


def upstream(text: str) -> tuple[str, int]:
    """The host and port that `extra_config.upstream` names."""
    parts = _UPSTREAM.fullmatch(text)
    if not parts or not (parts[1] or parts[4]) or int(parts[4] or 80) > 65535:
        raise ApiError(400, 'extra_config.upstream must look like "127.0.0.1:8000", with no path and no TLS')
    return parts[2] or parts[3], int(parts[4] or 80)


def socket_path(identifier: str, secret: str) -> str:
    # In the query, which the log leaves out.
    return f"/tunnel/{identifier}?secret={secret}"


def describe(identifier: str, tunnel: Tunnel) -> dict[str, object]:
    """`tunnel` in the result of create."""
    inside = {"proxyUrl": f"http://127.0.0.1:{tunnel.proxy_port}", "proxyPort": tunnel.proxy_port}
    if tunnel.upstream:
        return inside
    return inside | dict.fromkeys(("url", "path", "wsPath"), socket_path(identifier, tunnel.secret))


def shares_loopback(spec: Spec, network: Reach) -> bool:
    # A root of its own puts an instance in a sandbox, even on a cluster that is used without isolation.
    return network == "host" or (network == "unconfined" and not spec.rootfs)


def with_own_port(spec: Spec, others: Iterable[Spec]) -> Spec:
    """Where environments share a loopback, keep one's code from calling another's tunnel.

    An environment that is not running holds no socket, so the ports of `others` count as taken.
    """
    if not spec.tunnel:
        return spec
    taken = {other.tunnel.proxy_port for other in others if other.tunnel}
    if (port := spec.tunnel.proxy_port) == DEFAULT_PROXY_PORT:
        port = next(each for each in itertools.count(port) if each not in taken and _is_free(each))
    elif port in taken:
        raise ApiError(409, f"another environment has tunnel.proxyPort {port}; choose another, or none")
    return replace(spec, tunnel=replace(spec.tunnel, proxy_port=port))


def _is_free(port: int) -> bool:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        return False
    return True
