"""yr's protobuf messages, read from the descriptors that the installed SDK's native module embeds."""

import importlib.util
import mmap
from pathlib import Path

from google.protobuf import descriptor_pool, message_factory

SDK = Path(importlib.util.find_spec("yr").origin).parent
# Each file comes after those that it imports.
_FILES = ("common", "core_service", "runtime_service", "runtime_rpc", "resource", "message")
_LAST_FIELD = b"b\x06proto3"


def _load():
    pool = descriptor_pool.DescriptorPool()
    with next(SDK.glob("fnruntime*.so")).open("rb") as file:
        library = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    with library:
        for stem in _FILES:
            name = f"src/libruntime/fsclient/protobuf/{stem}.proto".encode()
            start = library.find(b"\n%c%b\x12" % (len(name), name), 0)
            pool.AddSerializedFile(library[start : library.find(_LAST_FIELD, start) + len(_LAST_FIELD)])
    return pool


_pool = _load()


def kind(name):
    return message_factory.GetMessageClass(_pool.FindMessageTypeByName(name))


class Refusal(Exception):
    """An answer that carries one of yr's error codes, given by its name."""

    def __init__(self, code, message):
        self.fields = {"code": code, "message": message}
