"""Environments from images, under a root service and under an ordinary user's."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from adx_environment import Environment

from adx_shim import disk
from adx_shim.engine.registries import ImageFailed, Reference
from image_support import OS_RELEASE, layer
from shim_process import ENVIRONMENTS, decoded


def refusal(shim, **body):
    response = shim.http.post(ENVIRONMENTS, json=body)
    assert response.status_code in (400, 501), response.text
    return response.json()["message"]


def test_the_official_client_gets_the_images_own_files(confined, registry):
    with Environment(image=registry.tiny, connection=confined.connection()) as environment:
        assert environment.commands.run("cat /etc/os-release").stdout == OS_RELEASE
        result = environment.commands.run("echo $FLAVOUR $PWD $HOME $(id -u); ls /lib /usr/lib")
        assert (result.stdout, result.exit_code) == ("tiny /srv /root 0\n", 1)
        assert environment.files.read("old/page") == "of the image\n"


def test_every_part_of_the_guest_loads_without_a_libc(confined, registry):
    with confined.create(
        image=registry.tiny,
        ports=["80"],
        inheritEntrypoint=True,
        readinessProbe={
            "httpGet": {"port": 80, "path": "/page"},
            "initialDelaySeconds": 0,
            "periodSeconds": 1,
        },
    ) as sandbox:
        http = confined.http
        assert http.get(f"/{sandbox.id}/80/page").text == "of the image\n"
        archive = http.get(f"{sandbox.direct}/download", params={"path": "/srv", "type": "tar"}).content
        place = {"path": "/copy", "type": "tar"}
        assert http.post(f"{sandbox.direct}/upload", params=place, content=archive).json()["error"] is None
        assert [
            entry["path"] for entry in sandbox.call("file.search", path="/copy", pattern="pa*")["entries"]
        ] == ["/copy/old/page"]
        assert not sandbox.call("shell.create", session_id="s", shell="/bin/sh").get("error")


def test_the_writable_layer_is_private_and_is_kept(confined, registry):
    change = "echo more >> /etc/os-release; rm /bin/vi; rm -r old; mkdir old; touch old/new; cat /etc/shadow"
    describe = "cat /etc/os-release; ls /srv/old; ls /bin | grep -cx vi; true"
    changed = f"{OS_RELEASE}more\nnew\n0\n"
    with confined.create(image=registry.tiny) as first, confined.create(image=registry.tiny) as second:
        assert first.sh(change) == "closed\n"
        assert second.sh(describe) == f"{OS_RELEASE}page\n1\n"
        with confined.create(snapshotId=first.snapshot()) as copy:
            assert copy.sh(f"{describe}; echo $FLAVOUR") == f"{changed}tiny\n"
        decoded(first.operate("pause"))
        first.sh("rm -r /etc /srv/old")
        decoded(first.operate("reload"))
        assert first.sh(describe) == changed
    assert os.listdir(confined.state / "scratch") == []


def test_root_in_an_image_is_nobody_outside(confined, registry):
    with confined.create(image=registry.tiny) as sandbox:
        assert sandbox.sh("awk '{print $2}' /proc/self/uid_map") != "0\n"
        for script in (f"ls {confined.state}", "mount -t tmpfs x /tmp", "touch /dev/.adx/x", "hostname x"):
            assert sandbox.call("process.exec", cmd=script)["exit_code"] > 0
        sandbox.sh("touch /made")
        assert (confined.state / "environments" / sandbox.id / "root/made").stat().st_uid != 0


def test_an_image_is_pulled_once_and_again_only_if_lost(new_shim, registry):
    name = registry.push("once:1", layer({"version": "1"}))
    shim = new_shim(pull="missing").start()
    with ThreadPoolExecutor(3) as pool:
        first, *_ = pool.map(lambda _: shim.create(image=name), range(3))
    first.sh("echo kept > /note")
    by_digest, asked = f"{name.removesuffix(':1')}@{registry.last_digest}", registry.requests
    assert asked
    registry.push("once:1", layer({"version": "2"}))
    assert [shim.create(image=each).sh("cat /version") for each in (name, by_digest)] == ["1", "1"]
    assert (registry.requests, len(list((shim.state / "images").glob("sha256-*")))) == (asked, 1)

    shim.stop()
    disk.remove(shim.state / "images")
    first.shim = new_shim(pull="always", state_dir=shim.state).start()
    assert first.sh("cat /version /note") == "1kept\n"
    assert first.shim.create(image=name).sh("cat /version") == "2"


def test_layers_a_user_and_links_that_lead_out(confined, registry):
    outside = confined.directory / "outside-of-the-image"
    outside.mkdir(mode=0o777)
    links = layer({"out": outside, "proc": outside, "srv/.wh.old": "", "etc/group": Path("/etc/group")})
    name = registry.push("odd:1", links, layer({"out/planted": "x", "../../above": "x"}), User="app")
    with confined.create(image=name) as sandbox:
        assert sandbox.sh("id -u; id -g; echo $HOME; ls /srv; pwd") == "1000\n1001\n/home/app\n/workspace\n"
    mounts = [{"type": "tmpfs", "target": "/out/made"}]
    assert "is no directory" in refusal(confined, image=name, mounts=mounts)
    assert os.listdir(outside) == []


def test_volumes_and_mounts_go_over_an_image(confined, registry):
    confined.provider("volumes.create", name="beside-an-image")
    volumes = {"volume_mounts": {"/usr/data": "beside-an-image"}}
    mounts = [{"type": "bind", "target": "/opt/other", "image_url": registry.tiny, "options": ["ro"]}]
    with confined.create(image=registry.tiny, extra_config=volumes, mounts=mounts) as sandbox:
        assert (
            sandbox.sh("echo a > /usr/data/a; ! touch /opt/other/a; cat /opt/other/etc/os-release")
            == OS_RELEASE
        )
    with confined.create(extra_config={"volume_mounts": {"/data": "beside-an-image"}}) as plain:
        assert plain.sh("cat /data/a") == "a\n"


def test_what_cannot_be_had_is_refused_with_its_cause(own_shim, registry):
    causes = {
        f"{registry.address}/absent:1": "manifest unknown",
        registry.push("foreign:1", architecture="s390x"): "linux/s390x",
        registry.push("broken:1", b"no tar" * 200): "could not be unpacked",
        registry.push("nouser:1", User="ghost"): "ghost",
    }
    for name, cause in causes.items():
        message = refusal(own_shim, image=name)
        assert cause in message
        assert "--ignore image" in message
        assert str(own_shim.state) not in message
    assert os.listdir(own_shim.state / "scratch") == []


def test_with_poorer_tools_the_shim_serves_and_names_the_remedy(new_shim, registry, tmp_path):
    for program in ("rm", "chmod", "true", "setpriv", "prlimit", "umoci"):
        (tmp_path / program).symlink_to(shutil.which(program))
    # It lacks the options that came after 0.6.
    (old := tmp_path / "bwrap").write_text(
        '#!/bin/sh\ncase "$*" in --help) exit;; *--size*|*--overlay*) echo Unknown >&2; exit 1;; esac\n'
        f'exec {shutil.which("bwrap")} "$@"'
    )
    old.chmod(0o755)
    shim = new_shim(pull="missing", variables={"PATH": str(tmp_path)}).start()
    assert shim.create().sh("echo hi") == "hi\n"
    assert "images need skopeo; install" in refusal(shim, image=registry.tiny)
    (tmp_path / "skopeo").symlink_to(shutil.which("skopeo"))
    assert "bubblewrap 0.11 or newer" in refusal(shim, image=registry.tiny)


@pytest.mark.parametrize(
    "name",
    [
        "/etc",
        "../x",
        "dir:/etc",
        "oci:/srv/layout",
        "docker-archive:/a.tar",
        "docker://a",
        "-x",
        "a b",
        "a\n",
        "A",
        "a" * 600,
    ],
)
def test_a_name_is_never_a_path_or_an_option(name):
    with pytest.raises(ImageFailed, match="not the name of an image"):
        Reference.parse(name)


@pytest.mark.parametrize(
    ("name", "repository", "on_loopback"),
    [
        ("python:3.12-slim", "python", False),
        ("localhost:5000/a/b__c", "localhost:5000/a/b__c", True),
        ("[::1]:5000/a:v1", "[::1]:5000/a", True),
        (f"localhost.example/a:1@sha256:{'0' * 64}", "localhost.example/a", False),
        ("localhost:5000", "localhost", False),
    ],
)
def test_only_a_registry_on_loopback_may_be_plain_http(name, repository, on_loopback):
    reference = Reference.parse(name)
    assert (reference.repository, reference.on_loopback) == (repository, on_loopback)
