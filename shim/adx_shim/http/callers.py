"""Who may call: programs on this machine, and no web page."""

import functools
import re
from typing import Any

from adx_shim.errors import ApiError
from adx_shim.settings import is_loopback

Scope = dict[str, Any]
Headers = dict[bytes, bytes]

# Only the names that browsers count as loopback. To any other, such as [::ffff:127.0.0.1], they send no
# Sec-Fetch-Site, and a page could pass for a program.
_LOOPBACK_HOST = re.compile(rb"(localhost|127(\.[0-9]{1,3}){3}|\[::1\])(:[0-9]*)?", re.IGNORECASE)
# Sec-Purpose marks a page's prefetch, whose Sec-Fetch-Site is that of an address typed by the user.
_SIGNS_OF_A_PAGE = frozenset({b"origin", b"referer", b"sec-purpose"})
_NOT_LOCAL = "this service answers on loopback only, and the Host header must say so"

_is_loopback = functools.lru_cache(maxsize=16)(is_loopback)


def require_program(scope: Scope, headers: Headers) -> None:
    """Pass a program, or a browser whose user typed the address."""
    if not _SIGNS_OF_A_PAGE.isdisjoint(headers) or headers.get(b"sec-fetch-site", b"none") != b"none":
        raise ApiError(
            403,
            "a request with an Origin, Referer, Sec-Fetch-Site or Sec-Purpose header is refused, "
            "so that no web page can run commands",
        )
    require_loopback(scope, headers.get(b"host", b"localhost"))


def require_loopback(scope: Scope, host: bytes) -> None:
    if not (_is_loopback((scope.get("client") or [""])[0]) and _LOOPBACK_HOST.fullmatch(host)):
        raise ApiError(403, _NOT_LOCAL)
