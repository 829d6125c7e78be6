"""Calls a running shim's provider commands. It sends each request once, and never through a proxy."""

import http.client
import json
import os
from typing import Any
from urllib.parse import quote, urlsplit

from adx_shim import limits
from adx_shim.providers import CONNECTION_HEADER, PROVIDER
from adx_shim.settings import is_loopback

_CONNECT_SECONDS = 5
_ANSWER_SECONDS = limits.MAX_COPY_SECONDS + 60


class CommandFailed(Exception):
    """The shim answered with an error."""


class NoAnswer(Exception):
    """The shim could not be asked, or its answer was lost."""


def call(url: str, token: str | None, command: str | None = None, body: object = None) -> Any:
    """List the commands, describe `command`, or run it if there is a `body`."""
    headers = {CONNECTION_HEADER: json.dumps({"provider": PROVIDER}), "Content-Type": "application/json"}
    if token:
        headers["Authorization"] = f"Bearer {token}"
    path = f"/v1/providers/{PROVIDER}/commands"
    if command is not None:
        path += f"/{quote(os.fsencode(command), safe='')}"
    connection = _connect(url)
    try:
        connection.request("POST" if body else "GET", path, json.dumps(body) if body else None, headers)
        response = connection.getresponse()
        answer = json.loads(response.read())
    except (OSError, ValueError, http.client.HTTPException) as error:
        advice = " The command may have run: look at the state before you send it again." if body else ""
        raise NoAnswer(f"no answer from a shim at {url} ({error}).{advice}") from None
    finally:
        connection.close()
    match answer:
        case _ if response.status == 200:
            return answer
        case {"error": {"code": code, "message": message}}:
            raise CommandFailed(f"{code}: {message}")
    raise NoAnswer(f"{url} answered {response.status}, and not as a shim does")


def _connect(url: str) -> http.client.HTTPConnection:
    try:
        address = urlsplit(url if "//" in url else f"http://{url}")
        if address.scheme != "http" or not is_loopback(address.hostname or ""):
            raise ValueError("a shim serves plain HTTP on loopback")
        connection = http.client.HTTPConnection(
            address.hostname or "", address.port, timeout=_CONNECT_SECONDS
        )
        connection.connect()
    except (OSError, ValueError) as error:
        raise NoAnswer(f"cannot reach a shim at {url} ({error}); start one, or pass --url") from None
    connection.sock.settimeout(_ANSWER_SECONDS)
    return connection
