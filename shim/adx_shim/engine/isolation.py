"""Keeps embedded guests apart from the host and from each other."""

import errno
import os
import shutil
import stat
import sys
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from adx_shim import disk
from adx_shim.engine.backends import Reach
from adx_shim.engine.channel import Launch
from adx_shim.errors import ApiError, Refused
from adx_shim.spec import Spec

NOBODY = 65534
HOME = "/home/user"
DEFAULT_CWD = "/workspace"

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32")
# What programs need from /etc. The rest may hold credentials, even where anyone can read it.
_SHARED_ETC = (
    *("alternatives", "ld.so.cache", "localtime", "os-release", "terminfo", "fonts", "mime.types"),
    *("protocols", "services", "ssl/certs", "ssl/openssl.cnf", "pki/tls/certs", "pki/ca-trust/extracted"),
    *("ca-certificates/extracted", "java*"),
)
_REMEDIES = "Install bubblewrap and allow it to create namespaces, or pass --isolation none."


def variables(spec: Spec, home: str) -> Mapping[str, str]:
    """What commands get: a small clean default, which the environment's own `env` joins or replaces."""
    path = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
    defaults = {} if spec.env_replaces else {"PATH": path, "HOME": home, "LANG": "C.UTF-8"}
    return defaults | (spec.env or {})


class Unconfined:
    """Guests are plain processes of the service's user, and their paths are the host's."""

    network: Reach = "unconfined"

    def furnish(self, root: Path) -> None:
        root.mkdir()

    def launch(self, spec: Spec, root: Path, volumes: Mapping[str, Path]) -> Launch:
        if volumes:
            raise ApiError(501, "volumes are mounted by bubblewrap, and this shim runs with --isolation none")
        cwd = os.path.join(root, spec.cwd) if spec.cwd else str(root)
        return Launch((), None, cwd, variables(spec, str(root)), None)

    def toolbox(self) -> list[str]:
        """The start of a command that sees the host's programs alone, and may read any guest's file."""
        return []


class Bubblewrap(Unconfined):
    """Each guest gets its own writable root, read-only system directories and no privileges."""

    def __init__(self, etc: Path, host_network: bool) -> None:
        program = shutil.which("bwrap")
        if program is None:
            raise Refused(f"bubblewrap (bwrap) is not installed. {_REMEDIES}")
        self._etc = etc
        self._host_network = host_network
        self.network = "host" if host_network else "none"
        self._python = os.path.realpath(sys._base_executable)  # type: ignore[attr-defined]
        # Root without capabilities still owns root's files, so its guests become another user.
        self._drop_to = NOBODY if os.geteuid() == 0 else None

        self._links = {path: os.readlink(path) for path in _SYSTEM if os.path.islink(path)}
        self._system = [path for path in _SYSTEM if os.path.isdir(path) and path not in self._links]
        self._prefix = prefix = os.path.realpath(sys.base_prefix)
        interpreter = {os.path.dirname(self._python), f"{prefix}/lib", f"{prefix}/{sys.platlibdir}"}
        self._interpreter = [
            path for path in sorted(interpreter) if not any(Path(path).is_relative_to(top) for top in _SYSTEM)
        ]
        for shown in self._system + self._interpreter:
            if etc.is_relative_to(shown):
                raise Refused(f"every environment can read {shown}; choose a --state-dir outside it")
        self._command = [program, "--new-session", "--unshare-pid", "--unshare-ipc", "--unshare-cgroup-try"]
        if self._drop_to is None:
            self._command.append("--unshare-user")

    def prepare(self, scratch: Path) -> None:
        """Write the guests' /etc, and refuse unless an interpreter starts in a root made in `scratch`."""
        self._write_etc()
        root = scratch / "probe"
        drop = f"os.setgid({NOBODY}); os.setuid({NOBODY})" if self._drop_to else "pass"
        probe = f"import os; {drop}; import select, threading"
        try:
            disk.remove(root)
            self.furnish(root)
            disk.run([*self.launch(Spec(), root, {}).wrapper, self._python, "-I", "-S", "-c", probe])
        except OSError as error:
            if error.errno == errno.ENOSPC:
                raise
            raise Refused(f"bubblewrap cannot run here ({error.strerror}). {_REMEDIES}") from None
        finally:
            disk.remove(root)

    def furnish(self, root: Path) -> None:
        self._make_directory(root)
        for path in (HOME, "/tmp", "/var/tmp"):
            self._repair(root, path)
        for path in ("tmp", "var/tmp"):
            (root / path).chmod(0o1777)

    def launch(self, spec: Spec, root: Path, volumes: Mapping[str, Path]) -> Launch:
        """Nothing may be running in `root`, which is repaired here."""
        readonly = {path: path for path in self._system + self._interpreter} | {"/etc": str(self._etc)}
        for path in volumes:
            for taken in (*readonly, *self._links, self._prefix, "/proc"):
                if Path(path).is_relative_to(taken) or Path(taken).is_relative_to(path):
                    raise ApiError(400, f"a volume cannot be mounted at {path!r}, which overlaps {taken}")

        root.chmod(0o755)
        for path in (*readonly, *volumes, "/proc", "/dev"):
            self._repair(root, path)
        for path, target in self._links.items():
            link = root / path.lstrip("/")
            if not os.path.lexists(link):
                link.symlink_to(target)
            elif not link.is_symlink() or os.readlink(link) != target:
                _set_aside(link)
                link.symlink_to(target)

        wrapper = [*self._command, "--as-pid-1", "--unshare-uts", "--hostname", "adx", "--cap-drop", "ALL"]
        if self._drop_to is not None:
            wrapper += ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]
        if not self._host_network or spec.network.block:
            wrapper.append("--unshare-net")
        wrapper += ["--bind", str(root), "/", "--proc", "/proc", "--dev", "/dev"]
        wrapper += ["--chmod", "1777", "/dev/shm", "--chdir", "/"]
        # The interpreter starts before privileges are dropped, so nothing that a guest once wrote may
        # reach it: no pyvenv.cfg beside its directories, and no library on the service's search path.
        wrapper += ["--setenv", "LD_LIBRARY_PATH", f"{self._prefix}/lib"]
        if self._interpreter:
            wrapper += ["--tmpfs", self._prefix]
        for path, source in readonly.items():
            wrapper += ["--ro-bind", source, path]
        for path, directory in volumes.items():
            self._hand_over(directory)
            wrapper += ["--bind", str(directory), path]
        cwd = os.path.join(DEFAULT_CWD, spec.cwd) if spec.cwd else DEFAULT_CWD
        return Launch(tuple(wrapper), self._python, cwd, variables(spec, HOME), self._drop_to)

    def toolbox(self) -> list[str]:
        # As root of its user namespace it reads files whose mode is 0.
        command = [*self._command, "--die-with-parent"]
        if self._drop_to is None:
            command += ["--uid", "0", "--gid", "0", "--cap-add", "ALL"]
        for path in self._system:
            command += ["--ro-bind", path, path]
        for path, target in self._links.items():
            command += ["--symlink", target, path]
        return [*command, "--chdir", "/"]

    def _repair(self, root: Path, mount_point: str) -> None:
        """Make each step to `mount_point` a real directory, since bubblewrap would follow a link."""
        path = root
        for step in PurePosixPath(mount_point).parts[1:]:
            path /= step
            if os.path.lexists(path):
                if stat.S_ISDIR(mode := path.lstat().st_mode):
                    path.chmod(stat.S_IMODE(mode) | 0o755)
                    continue
                _set_aside(path)
            self._make_directory(path)

    def _make_directory(self, path: Path) -> None:
        path.mkdir()
        path.chmod(0o755)
        self._hand_over(path)

    def _hand_over(self, path: Path) -> None:
        if self._drop_to is not None:
            os.chown(path, self._drop_to, self._drop_to)

    def _write_etc(self) -> None:
        disk.remove(self._etc)
        self._etc.mkdir()
        for pattern in (*_SHARED_ETC, *(["resolv.conf"] if self._host_network else [])):
            for source in Path("/etc").glob(pattern):
                target = self._etc / source.relative_to("/etc")
                target.parent.mkdir(parents=True, exist_ok=True)
                if source.is_dir():
                    shutil.copytree(source, target, symlinks=True, copy_function=_copy_if_public)
                elif source.exists():
                    _copy_if_public(source, target)
        uid, gid = self._drop_to or os.geteuid(), self._drop_to or os.getegid()
        written = {
            "passwd": f"root:x:0:0::/root:/bin/sh\nuser:x:{uid}:{gid}::{HOME}:/bin/sh\n",
            "group": f"root:x:0:\nuser:x:{gid}:\n",
            "hostname": "adx\n",
            "hosts": "127.0.0.1 localhost adx\n::1 localhost\n",
            "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
        }
        for name, text in written.items():
            (self._etc / name).write_text(text)
        disk.run(["chmod", "-R", "u+w,a+rX", self._etc])


def _copy_if_public(source: str | Path, target: str | Path) -> None:
    if os.stat(source).st_mode & stat.S_IROTH:
        shutil.copyfile(source, target)


def _set_aside(path: Path) -> None:
    """What a guest put in the way of a mount is still the user's data."""
    path.rename(path.with_name(f"{path.name[:200]}.displaced-{os.urandom(4).hex()}"))
