"""Upload and download. The dialects agree on these."""

import hashlib
import io
import os
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import httpx
import pytest

from adx_shim.guest import scratch
from dataplane_support import Workplace
from shim_process import descendants, eventually

pytest_plugins = ["dataplane_support"]


def tar_of(*members):
    """Each member is (name, bytes) for a file, or (name, tar type, link name)."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, *details in members:
            member, content = tarfile.TarInfo(name), b""
            if len(details) == 1:
                content = details[0]
            else:
                member.type, member.linkname = details
            member.size, member.mode = len(content), 0o4777
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


@pytest.mark.parametrize("size", [0, 5, 2**20, 9_000_001])
def test_a_file_round_trips(py, size):
    content, path = os.urandom(size), "new/中 文+%"
    stored = {"name": "中 文+%", "path": path, "type": "file", "size": size, "bytes_written": size}
    assert py.upload(path, content).json() == stored | {"error": None}
    assert py.download(path).content == content


def test_a_chunked_body_is_stored_whole(py):
    assert py.upload("f", iter([b"abc", b"de"])).json()["size"] == 5
    assert py.sh("cat f") == "abcde"


def test_an_upload_keeps_the_mode_and_the_links_of_the_old_file(py):
    py.sh("echo old | tee plain > shared; chmod 700 plain; ln -s plain link; ln shared hard")
    for path in ("link", "shared"):
        py.upload(path, b"new ")
    assert py.sh("cat plain hard; stat -c %a plain; ls -A") == "new new 700\nhard\nlink\nplain\nshared\n"


@pytest.mark.parametrize("kind", ["file", "tar"])
@pytest.mark.parametrize("chunked", [False, True])
def test_a_broken_upload_leaves_the_old_file_and_no_debris(py, kind, chunked):
    def receiving():
        descriptors = (
            link for pid in descendants(py.shim.worker) for link in Path(f"/proc/{pid}/fd").glob("*")
        )
        return any(re.search(rf"{py.root}/.*\(deleted\)", os.path.realpath(link)) for link in descriptors)

    py.sh("echo old > f")
    content = tar_of(("f", bytes(4_000_000)))[:3_000_000]
    header = "Transfer-Encoding: chunked" if chunked else "Content-Length: 5000000"
    body = b"%x\r\n%b\r\n" % (len(content), content) if chunked else content
    with py.raw("POST", f"/upload?type={kind}&path={'f' if kind == 'file' else '.'}", f"{header}\r\n", body):
        eventually(receiving)
        assert py.sh("ls -A") == "f\n"  # So neither a snapshot nor a crash can keep any of it.
    eventually(lambda: not receiving())
    assert py.sh("ls -A; cat f") == "f\nold\n"


def test_a_new_guest_clears_away_what_a_killed_one_was_putting_in_place(tmp_path, monkeypatch):
    monkeypatch.setattr(scratch, "SPARE_DIRECTORY", str(tmp_path))
    killed = "with s.named(sys.argv[1]) as name: os.makedirs(name + '/files', 0o500); os._exit(0)"
    script = f"import os, sys, adx_shim.guest.scratch as s; s.SPARE_DIRECTORY = sys.argv[1]\n{killed}"
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
    (tmp_path / ".adx-note.forged").write_text(str(kept := tmp_path / "kept"))
    kept.touch()
    with scratch.named(str(tmp_path)) as in_use:
        os.mkdir(in_use)
        assert len(list(tmp_path.glob(".adx-upload.*"))) == 2
        scratch.sweep()
        assert list(tmp_path.glob(".adx-upload.*")) == [Path(in_use)]
    assert list(tmp_path.iterdir()) == [kept]


def test_an_upload_writes_in_place_where_it_cannot_replace(py):
    py.sh("mkdir d; echo old content > d/f; chmod 555 d; mkfifo pipe")
    reader = py.start("cat pipe")
    assert [py.upload(path, b"new").json()["size"] for path in ("d/f", "pipe", "/dev/null")] == [3] * 3
    assert py.finish(reader)["stdout"] == py.sh("test -p pipe -a -c /dev/null && cat d/f") == "new"


def test_a_resumable_upload_appears_only_on_commit(py):
    def send(method, route, **query):
        url = f"{py.direct}/upload/{route}"
        response = py.shim.http.request(method, url, params={"path": "d/f", "uploadId": "u/1", **query})
        return response.status_code, response.json().get("offset")

    assert [send("GET", "status"), send("POST", "commit")] == [(200, 0), (404, None)]
    assert py.upload("d/f", b"abc", uploadId="u/1").json()["offset"] == 3
    repeated = py.upload("d/f", bytes(6_000_000), uploadId="u/1", offset=0)
    assert (repeated.status_code, repeated.json()["offset"], repeated.json()["expected_offset"]) == (
        409,
        3,
        3,
    )
    py.upload("d/f", b"de", uploadId="u/1", offset=3)
    assert [send("GET", "status"), send("POST", "commit", totalSize=6)] == [(200, 5), (409, 5)]
    assert not py.exists("d/f")
    assert send("POST", "commit", totalSize=5) == (200, None)
    assert py.sh("cat d/f; ls -A d") == "abcdef\n"


def test_ranges(py):
    py.upload("f", b"0123456789")
    for wanted, status, content, span in [
        ("2-5", 206, b"2345", "bytes 2-5/10"),
        (f"8-{2**64 - 1}", 206, b"89", "bytes 8-9/10"),
        ("8-" + "9" * 5000, 200, b"0123456789", None),
        ("9-", 206, b"9", "bytes 9-9/10"),
        ("10-", 200, b"0123456789", None),
        ("5-2", 200, b"0123456789", None),
    ]:
        response = py.download("f", {"Range": f"bytes={wanted}"})
        assert (response.status_code, response.content) == (status, content)
        assert response.headers.get("Content-Range") == span
    assert py.download("f", {"Range": "bytes=-3"}).status_code == 400


def test_refusals_are_json(py):
    py.sh("touch f; mkdir d; mkfifo pipe; ln -s loop loop")
    uploads = ["", "path=", "path=%zz", "path=%ff", "path=a&path=b", "path=a&type=zip", "path=a&offset=-1"]
    uploads += ["path=d", "path=f/x", "path=a%00", "path=f&type=tar", "path=d&type=tar"]
    for query in uploads:
        response = py.shim.http.post(f"{py.direct}/upload?{query}", content=b"not a tar")
        assert (response.status_code, list(response.json())) == (400, ["error"]), query
    downloads = [("missing", "file"), ("d", "file"), ("pipe", "file"), ("f", "tar"), ("loop", "file")]
    assert [py.download(path, type=kind).status_code for path, kind in downloads] == [404] * 4 + [400]


def test_a_directory_round_trips_as_tar_and_merges(py):
    py.sh("mkdir -p in/sub/empty out; touch out/keep; cd in; seq 500000 > sub/big; ln sub/big hard")
    py.sh("cd in; ln -s /absolute link; touch $(printf %0200d 0); chmod 555 sub; touch -d @1000 hard")
    archive = py.download("in", type="tar").content
    assert py.upload("out", archive, type="tar").json()["size"] == len(archive)
    describe = "find . -mindepth 1 ! -name keep -printf '%p %y %m %n %Ts %l\n' | sort; cksum hard"
    assert py.sh(f"cd out; ls keep >&2 && {describe}") == py.sh(f"cd in; {describe}")


def test_a_tar_cannot_write_outside_its_target(py):
    py.sh(
        "mkdir outside target; echo safe > outside/f; ln -s ../outside target/old; ln outside/f target/same"
    )
    for members, status in [
        ([("../outside/f", b"x")], 400),
        ([("old/f", b"x")], 400),
        ([("old", tarfile.DIRTYPE, "")], 400),
        ([("link", tarfile.SYMTYPE, f"{py.root}/outside"), ("link/f", b"x")], 400),
        ([("hard", tarfile.LNKTYPE, "old/f"), ("hard", b"x")], 400),
        ([("device", tarfile.CHRTYPE, "")], 400),
        ([("last", tarfile.SYMTYPE, "../outside/f"), ("last", b"x"), ("same", b"x")], 200),
        ([(f"{py.root}/outside/f", b"x")], 200),
    ]:
        assert py.upload("target", tar_of(*members), type="tar").status_code == status, members
    assert py.sh("cat outside/*; stat -c %a outside target/same") == "safe\n755\n755\n"


def test_a_download_that_cannot_finish_is_cut_short(py):
    py.sh("truncate -s 200M f")
    url = f"{py.direct}/download?path=f"
    with py.shim.http.stream("GET", url) as response:
        py.sh("truncate -s 0 f")
        with pytest.raises(httpx.TransportError):
            response.read()
    with py.shim.http.stream("GET", url.replace("=f", "=/proc/version")) as response:
        assert response.read().startswith(b"Linux")


def test_the_processing_deadline_ends_a_stream(py):
    py.sh("truncate -s 100G f")
    with (
        pytest.raises(httpx.TransportError),
        py.shim.http.stream(
            "GET", f"{py.direct}/download?path=f", headers={"X-ADX-Processing-Timeout-Ms": "700"}
        ) as response,
    ):
        for _ in response.iter_raw():
            pass


def test_transfers_stream_in_bounded_memory(new_shim):
    def peak():
        statuses = (Path(f"/proc/{pid}/status").read_text() for pid in descendants(shim.process.pid))
        return sum(int(re.search(r"VmHWM:\s+(\d+)", status)[1]) for status in statuses) * 1024

    shim = new_shim().start()
    sandbox, piece, pieces = Workplace(shim), os.urandom(2**20), 300
    before, sent, received = peak(), hashlib.sha1(), hashlib.sha1()
    sandbox.upload("f", (sent.update(piece) or piece for _ in range(pieces)))
    with shim.http.stream("GET", f"{sandbox.direct}/download?path=f") as response:
        for data in response.iter_raw():
            received.update(data)
    assert received.digest() == sent.digest()
    assert peak() - before < 100_000_000
    sandbox.delete()


def test_a_tar_that_fails_changes_nothing(py):
    py.sh("echo old > f; mkdir d; touch plain d/inner")
    first = ("f", b"new")
    for archive in (
        tar_of(first, ("g", bytes(5000)))[:3000],
        tar_of(first, ("../g", b"")),
        tar_of(first, ("d", b"a file for a directory")),
        tar_of(first, ("plain/x", b"a directory for a file")),
    ):
        response = py.upload(".", archive, type="tar")
        assert (response.status_code, py.sh("cat f; ls -A")) == (400, "old\nd\nf\nplain\n"), response.text


def test_a_tar_merges_through_inner_links_and_leaves_directories_that_it_only_implies(py):
    py.sh("mkdir -m 700 d; ln -s d link; echo old > d/f")
    assert py.upload(".", tar_of(("link/f", b"new "), ("d/g", b"g ")), type="tar").status_code == 200
    assert py.sh("cat d/f d/g; stat -c %a d; readlink link") == "new g 700\nd\n"


def test_a_tar_leaves_what_gnu_tar_would(py):
    odd = ' "odd\\ \n中'
    before = (
        f"mkdir -m 700 empty mode '{odd}'; echo old | tee file shared > old; ln shared other; ln -s mode link"
    )
    archive = tar_of(
        (".", tarfile.DIRTYPE, ""),
        ("empty", b"a file for a directory"),
        *((name, tarfile.DIRTYPE, "") for name in ("./file", "/mode", "link", odd)),
        ("file/f", b"f"),
        ("shared", b"new"),
        ("hard", tarfile.LNKTYPE, "old"),
    )
    py.upload("archive", archive)
    py.sh(f"for d in ours theirs; do mkdir $d; (cd $d; {before}); done")
    py.sh("tar --no-same-owner --no-same-permissions -xf archive -C theirs")
    assert py.upload("ours", archive, type="tar").status_code == 200
    dated = "find . -type d -mtime +1000 ! -name file"
    describe = f"(find . -printf '%p %y %m %n\\n'; {dated}; grep -r .) | sort"
    assert py.sh(f"cd ours; {describe}") == py.sh(f"cd theirs; {describe}")


def test_a_tar_with_read_only_directories_can_be_sent_again(py):
    py.sh("mkdir -p in/ro/ro; touch in/ro/a; chmod 500 in/ro/ro in/ro in")
    for word in ("old", "new"):
        py.sh(f"echo {word} > in/ro/a")
        assert py.upload("out", py.download("in", type="tar").content, type="tar").status_code == 200
    assert py.sh("cat out/ro/a; find out -type d -printf '%m '; ls -A out") == "new\n500 500 500 ro\n"


@pytest.mark.usefixtures("bubblewrap")
def test_a_tar_does_not_open_a_read_only_directory_that_it_does_not_hold(py):
    py.sh("mkdir -p top/ro; chmod 500 top/ro top")
    for name in ("f", "ro/f"):
        assert "Permission denied" in py.upload("top", tar_of((name, b"")), type="tar").json()["error"]
    assert py.sh("find top -printf '%p %m '") == "top 500 top/ro 500 "


def test_the_variables_of_an_environment_do_not_reach_tar(py_shim):
    with Workplace(py_shim, env={"PATH": "/nowhere", "TAR_OPTIONS": "--exclude=f"}) as place:
        assert place.upload("a\\n -b", tar_of(("f", b"x")), type="tar").status_code == 200
        archive = place.download("a\\n -b", type="tar").content
    with tarfile.open(fileobj=io.BytesIO(archive)) as opened:
        assert opened.getnames() == [".", "./f"]


@pytest.mark.usefixtures("bubblewrap")
def test_a_tar_merges_into_a_volume_below_its_target(py_shim):
    py_shim.provider("volumes.create", name="for-tar")
    with Workplace(py_shim, extra_config={"volume_mounts": {"/data": "for-tar"}}) as place:
        archive = tar_of(("data/f", b"f"), ("data/d/g", b"g"), ("data/l", tarfile.SYMTYPE, "f"))
        assert place.upload("/", archive, type="tar").status_code == 200
        assert place.sh("cd /data; cat f d/g l; ls -A") == "fgfd\nf\nl\n"
    py_shim.provider("volumes.delete", name="for-tar")


@pytest.mark.usefixtures("bubblewrap")
def test_a_directory_that_cannot_be_read_is_never_a_whole_tar(py):
    py.sh("mkdir small large; touch small/f large/z; chmod 0 small/f large/z; truncate -s 9M large/a")
    response = py.download("small", type="tar")
    assert (response.status_code, "Permission denied" in response.json()["error"]) == (400, True)
    with pytest.raises(httpx.TransportError):
        py.download("large", type="tar")
