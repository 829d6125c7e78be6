"""What an environment cannot reach, under a root service and under an ordinary user's."""

import os
import stat
import sys

from shim_process import TOKEN, decoded


def fails(sandbox, script):
    return sandbox.call("process.exec", cmd=script)["exit_code"] > 0


def test_it_is_a_usable_machine(confined):
    with confined.create() as sandbox:
        script = (
            "umask; pwd; id -un; mkdir /new; touch /new/a /tmp/a ~/a /dev/shm/a; bash -c 'tar c /new | wc -c'"
        )
        assert sandbox.sh(script).split() == ["0022", "/workspace", "user", "10240"]
        assert sandbox.sh("echo a b | awk '{print $2}'") == "b\n"


def test_the_host_is_out_of_reach(confined):
    secret = confined.directory / "secret"
    secret.write_text("hush")
    with confined.create() as sandbox:
        for path in (secret, confined.state, "/etc/shadow", "/etc/ssh", "/etc/ssl/private"):
            assert fails(sandbox, f"test -e {path}")
        for path in ("/usr/new", "/etc/new", "/bin/new"):
            assert fails(sandbox, f"touch {path}")
        assert fails(sandbox, "test -w /proc/sys/kernel/hostname")
        variables = sandbox.sh("env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null; true")
        assert not any(word in variables for word in ("hush", TOKEN, "adx_shim"))
        status = dict(
            line.split(":\t", 1) for line in sandbox.sh("cat /proc/self/status").splitlines() if ":\t" in line
        )
        assert (int(status["CapPrm"], 16), int(status["CapEff"], 16), status["NoNewPrivs"]) == (0, 0, "1")
        assert "0" not in status["Uid"].split() + status["Gid"].split() + status["Groups"].split()


def test_other_environments_are_out_of_reach(confined):
    with confined.create() as first, confined.create() as second:
        first.sh("echo mine > /tmp/private; sleep 604 >/dev/null 2>&1 &")
        assert fails(second, "cat /tmp/private")
        assert "604" not in second.sh("cat /proc/[0-9]*/cmdline")


def test_the_api_is_out_of_reach(confined):
    with confined.create() as sandbox:
        assert fails(sandbox, f"bash -c ': < /dev/tcp/127.0.0.1/{confined.port}'")


def test_the_api_is_in_reach_if_the_network_is_shared(host_shim):
    with host_shim.create() as sandbox:
        assert not fails(sandbox, f"bash -c ': < /dev/tcp/127.0.0.1/{host_shim.port}'")


def test_links_left_in_a_root_are_never_followed(confined):
    outside = confined.directory / "outside"
    outside.mkdir(mode=0o700)
    assert confined.provider("volumes.create", name="v").status_code == 200
    mounts = {"volume_mounts": {"/mnt/data": "v"}}
    with confined.create() as source:
        source.sh(f"ln -s {outside} /mnt; ln -s {outside} link; rm -f /sbin; mkdir -p /sbin")
        source.sh("echo a > closed; chmod 0 closed")
        snapshot = source.snapshot()
    with confined.create(snapshotId=snapshot, extra_config=mounts) as copy:
        assert copy.sh("touch /mnt/data/file; readlink /mnt.displaced-* link") == f"{outside}\n" * 2
        decoded(copy.operate("pause"))
        decoded(copy.operate("reload"))
        assert copy.sh("chmod u+r closed; cat closed; chmod 0 .") == "a\n"
    assert (os.listdir(outside), stat.S_IMODE(outside.stat().st_mode)) == ([], 0o700)
    assert os.listdir(confined.state / "scratch") == []


def test_a_guest_cannot_change_how_its_successor_starts(confined):
    prefix = os.path.realpath(sys.base_prefix)
    with confined.create() as sandbox:
        sandbox.sh(f"echo 'home = /workspace/bin' > {prefix}/pyvenv.cfg; true")
        decoded(sandbox.operate("pause"))
        decoded(sandbox.operate("reload"))
        assert fails(sandbox, f"test -e {prefix}/pyvenv.cfg")
