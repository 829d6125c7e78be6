"""The shim uses some parts of its dependencies that are not public. These tests fail when one changes.

Then read the new source, mend the module that is named, and only then update the digest.
"""

import ast
import hashlib
import inspect
import textwrap

import pytest
from falcon.asgi import WebSocket
from gunicorn.asgi.protocol import ASGIProtocol, BodyReceiver
from gunicorn.asgi.websocket import WebSocketProtocol
from gunicorn.workers.gasgi import ASGIWorker
from yr.local_mode.local_mode_runtime import LocalModeRuntime
from yr.local_mode.local_object_store import LocalObjectStore

USED = {
    "engine/local_mode.py": (
        "63ecd57dfe93",
        [LocalModeRuntime.__init__, LocalModeRuntime.invoke_instance, type(LocalObjectStore())],
    ),
    "http/connection.py": (
        "33fbe0ce9cc7",
        [
            ASGIProtocol.data_received,
            ASGIProtocol._arm_keepalive_timer,
            ASGIProtocol._close_transport,
            ASGIProtocol._handle_connection,
            ASGIProtocol._resume_reading,
            ASGIProtocol._will_close,
            BodyReceiver.receive,
            WebSocketProtocol.__init__,
        ],
    ),
    "http/upgrade.py": (
        "a6f2d1071c43",
        [
            ASGIProtocol._is_websocket_upgrade,
            ASGIProtocol._send_response_start,
            WebSocketProtocol._deny,
        ],
    ),
    "worker.py": ("c6e7d9f1379b", [ASGIWorker.run, ASGIWorker.handle_quit_signal]),
    "http/sockets.py": ("9467d8a9cf0a", [WebSocket._receive]),
}


@pytest.mark.parametrize("module", USED)
def test_what_a_module_relies_on_is_as_it_was_read(module):
    digest, parts = USED[module]
    code = "".join(ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(part)))) for part in parts)
    assert hashlib.sha256(code.encode()).hexdigest()[:12] == digest
