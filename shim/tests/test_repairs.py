"""Nothing that an environment does to its files stops its later commands."""

import os
import sys
from pathlib import Path

import msgspec._core
import pytest

from shim_process import decoded

TOP_OF_PYTHON = "/" + os.path.realpath(sys.base_prefix).split("/")[1]


@pytest.mark.parametrize(
    "damage",
    [
        "rm -f /lib64 /lib /bin /sbin",
        "mkdir /x; echo mine > /x/mine; ln -sfn /x /lib64; chmod 500 /",
        "chmod 600 /",
        "chmod 0 /app/in /app /",
        "rm -r /app",
        "rm -r /app; echo mine > /app",
        "rmdir /app/in; ln -s nowhere /app/in; chmod 500 /app",
        f"chmod 0 {TOP_OF_PYTHON} /dev; mv {TOP_OF_PYTHON} /moved; rm -rf /dev/*",
    ],
)
def test_the_next_call_works(confined, damage):
    with confined.create(cwd="/app/in") as sandbox:
        sandbox.call("file.write", path="/tmp/kept", data="kept\n")
        assert sandbox.invoke("process.exec", cmd=damage).status_code == 200
        assert sandbox.sh("touch a; pwd; cat /tmp/kept") == "/app/in\nkept\n"
        assert [entry["name"] for entry in sandbox.call("file.list", path=".")["entries"]] == ["a"]
        assert not sandbox.call("shell.create", session_id="s").get("error")
        if "mine" in damage:
            assert sandbox.sh("cat /*.displaced-* /*.displaced-*/mine 2>/dev/null; true") == "mine\n"


def test_after_removing_everything_it_can_be_paused_and_used(confined):
    with confined.create() as sandbox:
        sandbox.invoke("process.exec", cmd="rm -rf /app /bin /home /lib /lib64 /sbin /tmp /var /workspace")
        decoded(sandbox.operate("pause"))
        assert sandbox.call("process.exec", cmd="pwd", cwd="/workspace")["stdout"] == "/workspace\n"


def test_only_what_needs_the_working_directory_brings_it_back(py_shim, tmp_path):
    cwd = f"{tmp_path}/app"
    with py_shim.create(cwd=cwd) as sandbox:
        sandbox.call("file.remove", path=cwd)
        assert sandbox.call("file.exists", path=cwd) == {"exists": False}
        sandbox.call("file.write", path="a", data="relative")
        assert sandbox.call("file.read", path=f"{cwd}/a")["data"] == "relative"


def test_an_images_links_are_restored_too(own_shim, registry):
    with own_shim.create(image=registry.tiny) as sandbox:
        sandbox.sh("rm /bin; /usr/bin/rm -r /srv; /usr/bin/chmod 0 /")
        assert sandbox.sh("touch a; ls /srv") == "a\n"


def test_a_broken_preload_in_an_image_stops_no_restart(confined, registry):
    cut_short = Path(msgspec._core.__file__).read_bytes()[:4096]
    with confined.create(image=registry.tiny) as sandbox:
        sandbox.call("file.write", path="/broken.so", data=cut_short.hex(), binary=True)
        for preloaded, name in (
            ("/absent.so", "ld.so.preload\n"),
            ("/broken.so", "ld.so.preload.displaced"),
        ):
            sandbox.call("file.write", path="/etc/ld.so.preload", data=preloaded)
            decoded(sandbox.operate("pause"))
            decoded(sandbox.operate("reload"))
            assert sandbox.sh("cd /etc; cat ld.so.pre*; ls ld.so.pre*").startswith(preloaded + name)
