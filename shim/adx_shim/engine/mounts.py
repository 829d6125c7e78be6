"""Which of a create's `mounts` one machine can serve: memory, and the files of an image."""

from adx_shim import limits
from adx_shim.engine.isolation import Bubblewrap, overlaps
from adx_shim.spec import Mount, Spec

# bubblewrap gives every mount these.
_ALWAYS = {"nosuid", "nodev"}


def why_not(spec: Spec, isolation: Bubblewrap) -> str | None:
    if len(spec.mounts) > limits.MAX_VOLUME_MOUNTS:
        return f"an environment can have {limits.MAX_VOLUME_MOUNTS}; give fewer"
    taken = list(spec.volumes)
    for mount in spec.mounts:
        if reason := _fault_of_source(mount) or _fault_of_target(mount.target):
            return reason
        others = (path for path in taken if overlaps(mount.target, path))
        if other := isolation.overlap(mount.target, spec.image is not None) or next(others, None):
            return f"{mount.target!r} overlaps {other!r}; choose another target"
        taken.append(mount.target)
    return None


def _fault_of_source(mount: Mount) -> str | None:
    if mount.host_path:
        return "an environment never sees the host's files; use a volume, with extra_config.volume_mounts"
    if (mount.type, bool(mount.image)) not in (("tmpfs", False), ("bind", True)):
        return "one machine mounts a tmpfs, or binds an image_url; give one of these"
    allowed = {*_ALWAYS, "ro" if mount.image else "rw"}
    if others := set(mount.options) - allowed:
        return f"this mount cannot have the option {min(others)!r}; keep to {', '.join(sorted(allowed))}"
    return None


def _fault_of_target(target: str) -> str | None:
    steps = target.encode().split(b"/")
    if len(target.encode()) > limits.MAX_PATH_BYTES or max(map(len, steps)) > limits.MAX_NAME_BYTES:
        return f"a target can have {limits.MAX_PATH_BYTES} bytes, and each step {limits.MAX_NAME_BYTES}"
    if "\0" in target or b".." in steps or target.startswith("//"):
        return f"the target {target!r} is not a plain path; write it without NUL, .. or a leading //"
    return None
