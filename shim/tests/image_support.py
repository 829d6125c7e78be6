"""Debian's docker-registry on loopback, and images for it that are made of a static busybox."""

import functools
import gzip
import hashlib
import io
import json
import platform
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import httpx

from shim_process import eventually

OS_RELEASE = 'ID=tiny\nNAME="An image with no libc"\n'
_OCI = "application/vnd.oci.image"


def layer(entries):
    """A tar of `{path: content}`. None is a directory, a Path is a link, and a pair adds the mode."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, entry in entries.items():
            content, mode = entry if isinstance(entry, tuple) else (entry, 0o755)
            member, data = tarfile.TarInfo(path), b""
            member.mode = mode
            if content is None:
                member.type = tarfile.DIRTYPE
            elif isinstance(content, Path):
                member.type, member.linkname = tarfile.SYMTYPE, str(content)
            else:
                data = content.encode() if isinstance(content, str) else content
                member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


@functools.cache
def busybox():
    applets = subprocess.check_output(["busybox", "--list"], text=True).split()
    return layer(
        {"usr": None, "usr/bin": None, "bin": Path("usr/bin"), "etc": None, "root": None}
        | {f"usr/bin/{name}": Path("busybox") for name in applets if name != "busybox"}
        | {"usr/bin/busybox": Path(shutil.which("busybox")).read_bytes(), "etc/os-release": OS_RELEASE}
        | {"etc/passwd": "root:x:0:0::/root:/bin/sh\napp:x:1000:1001::/home/app:/bin/sh\n"}
        | {"srv": None, "srv/old": None, "srv/old/page": "of the image\n", "etc/shadow": ("closed\n", 0)}
    )


class Registry:
    def __init__(self, directory):
        self._directory = Path(directory)
        self._log = self._directory / "log"

    def __enter__(self):
        storage = {"filesystem": {"rootdirectory": str(self._directory / "blobs")}}
        settings = self._directory / "config.yml"
        settings.write_text(json.dumps({"version": 0.1, "storage": storage, "http": {"addr": "127.0.0.1:0"}}))
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(["docker-registry", "serve", settings], stdout=log, stderr=log)
        self.address = eventually(lambda: re.search(r"listening on ([0-9.:]+)", self._log.read_text()))[1]
        self._http = httpx.Client(
            base_url=f"http://{self.address}/v2", trust_env=False, verify=False, timeout=60
        )
        return self

    def __exit__(self, *_):
        self._http.close()
        self._process.kill()
        self._process.wait()

    @property
    def requests(self):
        """How many skopeo has sent."""
        return len(re.findall(r'^127.*"(?:skopeo|containers)/', self._log.read_text(), re.MULTILINE))

    @functools.cached_property
    def tiny(self):
        serve = ["-c", 'echo "$0" >/tmp/started; exec httpd -f -p 80 -h /srv/old', "from-cmd"]
        return self.push(
            "tiny:1", Env=["PATH=/bin", "FLAVOUR=tiny"], WorkingDir="/srv", Entrypoint=["sh"], Cmd=serve
        )

    def push(self, name, *layers, base=None, architecture=None, **config):
        """Publish an image with this run configuration, and return its whole name."""
        repository, tag = name.split(":")
        layers = [base or busybox(), *layers]
        here = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
        rootfs = {"type": "layers", "diff_ids": [_digest(each) for each in layers]}
        stated = {"architecture": architecture or here, "os": "linux", "config": config, "rootfs": rootfs}
        manifest = {
            "schemaVersion": 2,
            "config": self._blob(repository, json.dumps(stated).encode(), "config.v1+json"),
            "layers": [self._blob(repository, _packed(each), "layer.v1.tar+gzip") for each in layers],
        }
        headers = {"Content-Type": f"{_OCI}.manifest.v1+json"}
        answer = self._http.put(f"{repository}/manifests/{tag}", json=manifest, headers=headers)
        self.last_digest = answer.raise_for_status().headers["Docker-Content-Digest"]
        return f"{self.address}/{name}"

    def _blob(self, repository, content, kind):
        place = httpx.URL(self._http.post(f"{repository}/blobs/uploads/").headers["Location"])
        self._http.put(place.copy_add_param("digest", _digest(content)), content=content).raise_for_status()
        return {"mediaType": f"{_OCI}.{kind}", "digest": _digest(content), "size": len(content)}


@functools.cache
def _packed(content):
    return gzip.compress(content, 1, mtime=0)


def _digest(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"
