"""Readies an environment's root for a guest. The root is untrusted, so no link in it is followed."""

import contextlib
import os
import shutil
import stat
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from adx_shim import disk
from adx_shim.engine.bubblewrap import NOBODY, guest_uid, hand_over
from adx_shim.errors import ApiError
from adx_shim.guest.repairs import displaced

HOME = "/home/user"

# What programs need from /etc. The rest may hold credentials, even where anyone can read it.
_SHARED_ETC = (
    *("alternatives", "ld.so.cache", "localtime", "os-release", "terminfo", "fonts", "mime.types"),
    *("protocols", "services", "ssl/certs", "ssl/openssl.cnf", "pki/tls/certs", "pki/ca-trust/extracted"),
    *("ca-certificates/extracted", "java*"),
)


def make_directory(path: Path, mode: int = 0o755) -> None:
    path.mkdir()
    path.chmod(mode)
    hand_over(path)


def furnish(root: Path) -> None:
    """Give a root that has no image what programs expect."""
    for path in (HOME, "/tmp", "/var/tmp"):
        make_mount_point(root, path)
    for path in ("tmp", "var/tmp"):
        (root / path).chmod(0o1777)


def make_mount_point(root: Path, mount_point: str) -> None:
    """Make each step to `mount_point` a real directory, since bubblewrap would follow a link."""
    path = root
    for step in PurePosixPath(mount_point).parts[1:]:
        path /= step
        if not _open_directory(path):
            make_directory(path)


def clear_mount_point(upper: Path, image: Path, mount_point: str) -> None:
    """Leave only directories on the way to `mount_point` in an overlay. bubblewrap makes the rest."""
    above: Path | None = upper
    below: Path | None = image
    for step in PurePosixPath(mount_point).parts[1:]:
        own = _mode(above / step) if above else 0
        if stat.S_ISCHR(own):  # A whiteout: the environment removed what the image has here.
            return
        above = above / step if above and _open_directory(above / step) else None
        given = _mode(below / step) if below else 0
        below = below / step if below and stat.S_ISDIR(given) else None
        if given and not (above or below):
            raise ApiError(
                400, f"nothing can be mounted at {mount_point!r}: the image's {step!r} is no directory"
            )


def restore_links(root: Path, links: Mapping[str, str]) -> None:
    for path, target in links.items():
        link = root / path.lstrip("/")
        if not link.is_symlink() or os.readlink(link) != target:
            with contextlib.suppress(FileNotFoundError):
                link.rename(displaced(str(link)))
            link.symlink_to(target)


def displace_preload(upper: Path) -> bool:
    """Move aside the list of libraries that an environment has every program load. Say if it had one."""
    if not stat.S_ISDIR(_mode(etc := upper / "etc")):
        return False
    _open_directory(etc)
    mode = _mode(preload := etc / "ld.so.preload")
    if found := bool(mode) and not stat.S_ISCHR(mode):
        preload.rename(displaced(str(preload)))
    return found


def _mode(path: Path) -> int:
    """0 if there is nothing. What cannot be looked at counts as a link, since it may be one."""
    try:
        return path.lstat().st_mode
    except FileNotFoundError:
        return 0
    except PermissionError:
        return stat.S_IFLNK


def _open_directory(path: Path) -> bool:
    """Say whether a directory is at `path`. Anything else is moved aside: it is still the user's data."""
    if stat.S_ISDIR(mode := _mode(path)):
        path.chmod(stat.S_IMODE(mode) | 0o755)
    elif mode:
        path.rename(displaced(str(path)))
    return stat.S_ISDIR(mode)


def write_etc(etc: Path, host_network: bool) -> None:
    """Make the /etc of the environments that have no image."""
    etc.mkdir()
    for pattern in (*_SHARED_ETC, *(["resolv.conf"] if host_network else [])):
        for source in Path("/etc").glob(pattern):
            target = etc / source.relative_to("/etc")
            target.parent.mkdir(parents=True, exist_ok=True)
            _copy_public(source.resolve(), target)
    uid, gid = guest_uid(), os.getegid() if os.geteuid() else NOBODY
    written = {
        "passwd": f"root:x:0:0::/root:/bin/sh\nuser:x:{uid}:{gid}::{HOME}:/bin/sh\n",
        "group": f"root:x:0:\nuser:x:{gid}:\n",
        "hostname": "adx\n",
        "hosts": "127.0.0.1 localhost adx\n::1 localhost\n",
        "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
    }
    for name, text in written.items():
        (etc / name).write_text(text)
    disk.run(["chmod", "-R", "u+w,a+rX", etc])


def _copy_public(source: Path, target: Path) -> None:
    """`shutil.copytree` would hide a full disk among its collected errors."""
    mode = _mode(source)
    if stat.S_ISLNK(mode):
        target.symlink_to(os.readlink(source))
    elif stat.S_ISREG(mode) and mode & stat.S_IROTH:
        shutil.copyfile(source, target)
    elif stat.S_ISDIR(mode) and mode & stat.S_IROTH and mode & stat.S_IXOTH:
        target.mkdir()
        for name in os.listdir(source):
            _copy_public(source / name, target / name)
