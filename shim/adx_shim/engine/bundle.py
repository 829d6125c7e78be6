"""Packs the guest package, so that it runs where ours is not installed."""

import functools
import importlib.resources
import importlib.util
import io
import marshal
import zipfile

# PEP 552: a hash-based .pyc that is not checked against its source.
_PYC_HEADER = importlib.util.MAGIC_NUMBER + (1).to_bytes(4, "little") + bytes(8)


@functools.cache
def guest_bundle() -> bytes:
    """A zip of bytecode, for a quick start, and source, which another Python version falls back on."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for module in importlib.resources.files("adx_shim.guest").iterdir():
            if module.name.endswith(".py"):
                name, source = f"guest/{module.name}", module.read_bytes()
                code = compile(source, name, "exec", dont_inherit=True, optimize=2)
                archive.writestr(name, source)
                archive.writestr(f"{name}c", _PYC_HEADER + marshal.dumps(code))
    return buffer.getvalue()
