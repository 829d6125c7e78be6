"""The invoke envelope, and the table of action names."""

from typing import NamedTuple

import msgspec

from adx_shim.actions import files, processes
from adx_shim.actions.base import Args, InvalidRequest, Order
from adx_shim.dialect import Dialect

_KINDS: dict[type[Args], tuple[str, ...]] = {
    processes.Exec: ("process.exec", "process.run"),
    processes.Start: ("process.start",),
    processes.Get: ("process.get",),
    processes.Poll: ("process.poll",),
    processes.Wait: ("process.wait",),
    processes.Kill: ("process.kill",),
    processes.List: ("process.list",),
    processes.Capabilities: ("process.capabilities",),
    processes.SendStdin: ("process.send_stdin", "process.stdin"),
    processes.EntrypointPoll: ("entrypoint.poll",),
    files.Read: ("file.read",),
    files.Write: ("file.write",),
    files.ReadChunk: ("file.read_chunk", "file.download.chunk"),
    files.WriteChunk: ("file.write_chunk", "file.upload.chunk"),
    files.List: ("file.list",),
    files.Search: ("file.search",),
    files.Exists: ("file.exists",),
    files.Remove: ("file.remove",),
    files.Rename: ("file.rename",),
    files.MakeDir: ("file.make_dir", "file.mkdir"),
    files.Stat: ("file.stat", "file.info"),
    processes.ShellCreate: ("shell.create", "shell.init"),
    processes.ShellRun: ("shell.run", "shell.submit"),
    processes.ShellPoll: ("shell.poll",),
    processes.ShellClose: ("shell.close", "shell.delete", "shell.destroy"),
}
ACTIONS = {name: (kind, msgspec.json.Decoder(kind)) for kind, names in _KINDS.items() for name in names}

# A message may quote the request, which can be hundreds of megabytes.
_MESSAGE_CHARACTERS = 300
_BAD_JSON = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class _Envelope(msgspec.Struct, forbid_unknown_fields=True, rename="camel", gc=False):
    action: str
    args: msgspec.Raw = msgspec.Raw(b"{}")
    request_id: str = ""


_envelope = msgspec.json.Decoder(_Envelope)


class Invocation(NamedTuple):
    order: Order
    read_only: bool
    request_id: str


def parse(body: bytes, dialect: Dialect) -> Invocation:
    """Raises InvalidRequest."""
    try:
        envelope = _envelope.decode(body)
    except _BAD_JSON as error:
        raise InvalidRequest(f"invalid request: {error}"[:_MESSAGE_CHARACTERS]) from None
    if envelope.action not in ACTIONS:
        raise InvalidRequest(f"unsupported environment action: {envelope.action}"[:_MESSAGE_CHARACTERS])
    kind, decoder = ACTIONS[envelope.action]
    try:
        args = decoder.decode(envelope.args)
        return Invocation(args.order(dialect), kind.read_only, envelope.request_id)
    except (*_BAD_JSON, InvalidRequest) as error:
        fields = getattr(error, "fields", None) or kind.refusal_fields(dialect)
        raise InvalidRequest(f"invalid args: {error}"[:_MESSAGE_CHARACTERS], **fields) from None
