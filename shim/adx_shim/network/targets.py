"""Keeps a request from inside an environment on the server that the tunnel was made for.

The official client resolves a request's target against its `upstream` as a browser resolves a link.
So a target that read as an address would name another server, and `..` would leave the base path.
"""

import re
from urllib.parse import unquote

from adx_shim.errors import ApiError

# Resolving drops blanks and control characters, which would bring together what is checked apart.
_ORIGIN_FORM = re.compile(r"/[!-~]*")
_ADDRESS = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:[/\\]|(?:https?|wss?):", re.IGNORECASE)
# Servers differ on what ends a segment, so all that any of them takes counts.
_PARENT = re.compile(r"(?:^|[/\\])\.\.(?:$|[/\\;])")


def confined(target: str) -> str:
    """The target to send, which resolves to below the base on the same server."""
    relative = target.lstrip("/")
    path = re.split("[?#]", relative, maxsplit=1)[0]
    if not _ORIGIN_FORM.fullmatch(target) or _ADDRESS.match(relative):
        raise ApiError(400, "the tunnel leads to one server, so a request names a path and no address")
    if _PARENT.search(unquote(path)):
        raise ApiError(400, "a path through the tunnel cannot contain '..'")
    # As in /models:list. RFC 3986 has this spelling for a first segment that would read as a scheme.
    return f"/./{relative}" if ":" in path.partition("/")[0] else target
