"""The cluster backend, as far as yr's local mode can take it: that has no names and no checkpoints."""

import asyncio
import json

import pytest

from adx_shim.engine import runtime
from adx_shim.engine.backends import FILES
from adx_shim.engine.channel import GuestFailed
from adx_shim.engine.cluster import Cluster
from adx_shim.errors import ApiError
from adx_shim.spec import Spec


def test_an_instance_is_remembered_and_what_yr_cannot_do_is_an_error(tmp_path):
    cluster, spec = Cluster(), Spec(cwd=str(tmp_path / "ws"))

    async def scenario():
        await cluster.furnish(tmp_path, None)
        with pytest.raises(ApiError, match="cannot mount"):
            await cluster.launch("one", spec, tmp_path, {"/data": tmp_path}, None)
        guest = await cluster.launch("one", spec, tmp_path, {}, None)
        try:
            assert (tmp_path / "ws").is_dir()
            assert json.loads((tmp_path / FILES).read_text())["instance"] == ["one", "yr_defalut_namespace"]
            with pytest.raises(GuestFailed, match="could not take a checkpoint"):
                await cluster.save(guest, tmp_path, tmp_path / "ws", 1, pause=True)
            assert guest.alive
        finally:
            await guest.stop()
        with pytest.raises(GuestFailed, match="could not find the instance"):
            await cluster.launch("one", spec, tmp_path, {}, None)

    runtime.start(None)
    try:
        asyncio.run(scenario())
    finally:
        runtime.stop()
