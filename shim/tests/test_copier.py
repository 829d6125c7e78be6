"""The copier gives back whatever tree it is given."""

import contextlib
import os
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from adx_shim import disk
from adx_shim.engine import copier

# Root without its capabilities is held to modes like any other owner.
WITHOUT_PRIVILEGES = [] if os.geteuid() else ["setpriv", "--bounding-set", "-all", "--inh-caps", "-all"]

names = st.binary(min_size=1, max_size=4).filter(
    lambda name: b"/" not in name and b"\0" not in name and name not in (b".", b"..")
)
modes = st.sampled_from([0, 0o100, 0o400, 0o500, 0o644, 0o755, 0o1777, 0o6755])
leaves = st.tuples(st.sampled_from(["file", "holes", "fifo", "socket", "symlink", "hard link"]), modes)
trees = st.recursive(leaves, lambda inner: st.tuples(st.dictionaries(names, inner, max_size=4), modes))


def copy(root, into, *options, prefix=()):
    command = [*prefix, sys.executable, "-I", "-S", copier.__file__, root, into, *options]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        return process.stdout.read(), process.wait()


def make(path, tree, made):
    """Build `tree`, and list each path with the mode that it is to get."""
    kind, mode = tree
    others = [other for other, _ in made if not os.path.isdir(other)]
    if isinstance(kind, dict):
        os.mkdir(path)
        for name, inner in kind.items():
            make(os.path.join(path, name), inner, made)
    elif kind == "symlink":
        os.symlink(b"../" + os.path.basename(path) + b"/nowhere", path)
    elif kind == "hard link" and others:
        os.link(others[-1], path, follow_symlinks=False)
    elif kind in ("fifo", "socket"):
        os.mknod(path, stat.S_IFIFO if kind == "fifo" else stat.S_IFSOCK)
    else:
        with open(path, "wb") as file:
            for _ in range(2):
                file.write(path)
                file.seek(50_000 if kind == "holes" else 0, os.SEEK_CUR)
            file.truncate()
    with contextlib.suppress(OSError):
        os.setxattr(path, "user.overlay.opaque", b"y", follow_symlinks=False)
    made.append((path, mode))


def describe(path, first_names, top):
    """Everything about a tree that a copy must keep. It opens the modes as it goes."""
    found = os.lstat(path)
    if found.st_ino in first_names:
        return first_names[found.st_ino]
    first_names[found.st_ino] = os.path.relpath(path, top)
    facts = [found.st_mode, found.st_mtime_ns, found.st_uid, found.st_gid]
    if stat.S_ISLNK(found.st_mode):
        return [*facts, found.st_nlink, os.readlink(path)]
    os.chmod(path, 0o700)
    facts += [{name: os.getxattr(path, name) for name in os.listxattr(path)}]
    if stat.S_ISDIR(found.st_mode):
        inner = sorted(os.listdir(path))
        return [*facts, {name: describe(os.path.join(path, name), first_names, top) for name in inner}]
    content = Path(os.fsdecode(path)).read_bytes() if stat.S_ISREG(found.st_mode) else None
    return [*facts, found.st_nlink, content, found.st_blocks]


@settings(max_examples=25)
@given(st.dictionaries(names, trees, min_size=2, max_size=5), modes)
def test_a_copy_equals_its_original_which_keeps_its_modes(entries, mode):
    directory = Path(tempfile.mkdtemp())
    try:
        original, into, made = bytes(directory / "root"), directory / "into", []
        make(original, (entries, mode), made)
        into.mkdir()
        for path, chosen in made:
            if not os.path.islink(path):
                os.chmod(path, chosen)
        size, status = copy(original, into, "borrow", prefix=WITHOUT_PRIVILEGES)
        assert (status, size.isdigit(), os.listdir(into)) == (0, True, ["root"])
        assert stat.S_IMODE(os.lstat(original).st_mode) == mode
        copied = bytes(into / "root")
        assert describe(copied, {}, copied) == describe(original, {}, original)
    finally:
        disk.remove(directory)


def test_a_link_from_outside_the_tree_is_left_behind(tmp_path):
    for name in ("root", "into"):
        (tmp_path / name).mkdir()
    (tmp_path / "root/file").write_text("inside")
    (tmp_path / "outside").hardlink_to(tmp_path / "root/file")
    assert copy(tmp_path / "root", tmp_path / "into")[1] == 0
    assert (os.listdir(tmp_path / "into"), (tmp_path / "into/root/file").stat().st_nlink) == (["root"], 1)


def test_a_failure_names_the_path_inside_the_tree(tmp_path):
    (tmp_path / "root/closed").mkdir(parents=True, mode=0)
    (tmp_path / "into").mkdir()
    assert copy(tmp_path / "root", tmp_path / "into", prefix=WITHOUT_PRIVILEGES) == (b"13 /closed", 1)
    (tmp_path / "root/closed").rmdir()
