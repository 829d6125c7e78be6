"""A program that copies one tree exactly: `python copier.py SOURCE INTO [borrow]`.

`cp -a` and tar go by paths, so they fail on a tree deeper than 4,096 bytes, which one command can
make. This goes by descriptors, holds only those of the directory that it is in, and follows no link.

It prints the bytes that the tree takes, or else an errno and the path that failed. It is started for
every copy, so it imports next to nothing.
"""

import errno
import fcntl
import os
import stat
import sys

_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_WRITE = os.O_WRONLY | os.O_CREAT | os.O_EXCL
# Holds one more name for each file that has several, since the path to its first may be too long to use.
_LINKED = "linked"
# Shares blocks where the filesystem can. Builds of Python for an old libc lack it.
_transfer = getattr(os, "copy_file_range", lambda old, new, count: os.sendfile(new, old, None, count))


class Copier:
    """With `borrow` it has no right to read past a mode, and lends itself access to what it owns."""

    def __init__(self, source: str, into: str, borrow: bool) -> None:
        self.blocks = 0
        self.path: list[str] = []
        self._borrow = borrow
        self._owner = (os.geteuid(), os.getegid())
        self._into = into
        self._old = os.open(source, _DIRECTORY)
        self._new = os.open(into, _DIRECTORY)
        # The directories that are open: how each was found, its parent's inode, and what is left to copy.
        self._levels: list[tuple[os.stat_result, int, list[str]]] = []
        self._names_left: dict[int, int] = {}
        self._linked = -1
        if borrow:  # Another copy must not take a borrowed mode for the real one.
            fcntl.flock(os.dup(self._old), fcntl.LOCK_EX)

    def copy(self, name: str) -> None:
        try:
            self._copy_entry(name)
            while self._levels:
                if names := self._levels[-1][2]:
                    self._copy_entry(names.pop())
                else:
                    self._leave(finished=True)
        except OSError:
            failed = self.path[:]
            while self._borrow and self._levels:
                self._leave(finished=False)
            self.path = failed
            raise
        if self._linked >= 0:
            for inode in self._names_left:  # Their other names lie outside the tree.
                os.unlink(str(inode), dir_fd=self._linked)
            os.rmdir(f"{self._into}/{_LINKED}")

    def _copy_entry(self, name: str) -> None:
        self.path.append(name)
        found = os.lstat(name, dir_fd=self._old)
        if stat.S_ISDIR(found.st_mode):
            self._enter(name, found)
            return
        if found.st_ino in self._names_left:
            self._link_again(name, found.st_ino)
        else:
            self.blocks += found.st_blocks
            (self._copy_file if stat.S_ISREG(found.st_mode) else self._copy_node)(name, found)
            if found.st_nlink > 1:
                self._link_aside(name, found)
        self.path.pop()

    def _enter(self, name: str, found: os.stat_result) -> None:
        self.blocks += found.st_blocks
        os.mkdir(name, 0o700, dir_fd=self._new)
        new = os.open(name, _DIRECTORY, dir_fd=self._new)
        if self._lacks(found, 0o500):
            os.chmod(name, found.st_mode | 0o500, dir_fd=self._old)
        old = os.open(name, _DIRECTORY, dir_fd=self._old)
        # By inode, which is about the order in which the disk holds them.
        names = [entry.name for entry in sorted(os.scandir(old), key=os.DirEntry.inode, reverse=True)]
        self._levels.append((found, os.fstat(self._old).st_ino, names))
        self._move_to(old, new)

    def _leave(self, finished: bool) -> None:
        found, parent, _ = self._levels.pop()
        old, new = (os.open("..", _DIRECTORY, dir_fd=inside) for inside in (self._old, self._new))
        if os.fstat(old).st_ino != parent:
            self._levels.clear()
            raise OSError(errno.ESTALE, "moved")
        if finished:
            self._copy_attributes(self._old, self._new, found)
        if self._lacks(found, 0o500):
            os.chmod(self._old, found.st_mode)
        self._move_to(old, new)
        self.path.pop()

    def _move_to(self, old: int, new: int) -> None:
        os.close(self._old)
        os.close(self._new)
        self._old, self._new = old, new

    def _lacks(self, found: os.stat_result, access: int) -> bool:
        return self._borrow and found.st_mode & access != access

    def _copy_file(self, name: str, found: os.stat_result) -> None:
        if borrowed := self._lacks(found, 0o400):
            os.chmod(name, found.st_mode | 0o400, dir_fd=self._old)
        try:
            old = os.open(name, _READ, dir_fd=self._old)
            new = os.open(name, _WRITE, 0o600, dir_fd=self._new)
            if found.st_blocks * 512 < found.st_size:
                _copy_around_holes(old, new, found.st_size)
            else:
                _copy_bytes(old, new, found.st_size)
            self._copy_attributes(old, new, found)
        finally:
            if borrowed:
                os.chmod(name, found.st_mode, dir_fd=self._old)
        os.close(old)
        os.close(new)

    def _copy_node(self, name: str, found: os.stat_result) -> None:
        """A symbolic link, a FIFO, a socket, or the device by which an overlay marks a deletion."""
        if stat.S_ISLNK(found.st_mode):
            os.symlink(os.readlink(name, dir_fd=self._old), name, dir_fd=self._new)
        else:
            os.mknod(name, found.st_mode, found.st_rdev, dir_fd=self._new)
        self._copy_owner(name, found, dir_fd=self._new, follow_symlinks=False)
        os.utime(name, ns=(found.st_atime_ns, found.st_mtime_ns), dir_fd=self._new, follow_symlinks=False)

    def _copy_attributes(self, old: int, new: int, found: os.stat_result) -> None:
        # In this order: a change of owner clears set-id bits, and a mode can forbid setting attributes.
        mode = found.st_mode if self._copy_owner(new, found) else found.st_mode & 0o1777
        for name in _attribute_names(old):
            try:
                os.setxattr(new, name, os.getxattr(old, name))
            except PermissionError:  # A label that only the system may set.
                continue
        os.chmod(new, mode)
        os.utime(new, ns=(found.st_atime_ns, found.st_mtime_ns))

    def _copy_owner(
        self, new: int | str, found: os.stat_result, dir_fd: int | None = None, follow_symlinks: bool = True
    ) -> bool:
        """Say whether the copy has the original's owner. Only root can give a file away."""
        if (found.st_uid, found.st_gid) != self._owner:
            try:
                os.chown(new, found.st_uid, found.st_gid, dir_fd=dir_fd, follow_symlinks=follow_symlinks)
            except OSError as error:
                if error.errno not in (errno.EPERM, errno.EINVAL):
                    raise
                return False
        return True

    def _link_aside(self, name: str, found: os.stat_result) -> None:
        if self._linked < 0:
            os.mkdir(f"{self._into}/{_LINKED}", 0o700)
            self._linked = os.open(f"{self._into}/{_LINKED}", _DIRECTORY)
        os.link(name, str(found.st_ino), src_dir_fd=self._new, dst_dir_fd=self._linked, follow_symlinks=False)
        self._names_left[found.st_ino] = found.st_nlink - 1

    def _link_again(self, name: str, inode: int) -> None:
        self._names_left[inode] -= 1
        if self._names_left[inode]:
            os.link(str(inode), name, src_dir_fd=self._linked, dst_dir_fd=self._new, follow_symlinks=False)
        else:  # The file may have as many names as the filesystem allows.
            os.rename(str(inode), name, src_dir_fd=self._linked, dst_dir_fd=self._new)
            del self._names_left[inode]


def _attribute_names(file: int) -> list[str]:
    try:
        return os.listxattr(file)
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return []


def _copy_bytes(old: int, new: int, count: int) -> None:
    while count and (done := _transfer(old, new, min(count, 2**30))):
        count -= done


def _copy_around_holes(old: int, new: int, size: int) -> None:
    end = 0
    while end < size:
        try:
            start = os.lseek(old, end, os.SEEK_DATA)
        except OSError as error:
            if error.errno != errno.ENXIO:
                raise
            break
        end = os.lseek(old, start, os.SEEK_HOLE)
        for file in (old, new):
            os.lseek(file, start, os.SEEK_SET)
        _copy_bytes(old, new, end - start)
    os.ftruncate(new, size)


def main(source: str, into: str, borrow: str = "") -> int:
    # Whoever started the copy holds the other end of stdin. When it closes, SIGIO ends this process.
    fcntl.fcntl(0, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(0, fcntl.F_SETFL, os.O_ASYNC)
    os.umask(0)
    parent, name = os.path.split(source)
    copier = Copier(parent, into, bool(borrow))
    try:
        copier.copy(name)
    except OSError as error:
        os.write(1, b"%d /%s" % (error.errno or errno.EIO, os.fsencode("/".join(copier.path[1:]))))
        return 1
    os.write(1, b"%d" % (copier.blocks * 512))
    return 0


if __name__ == "__main__":
    os._exit(main(*sys.argv[1:]))
