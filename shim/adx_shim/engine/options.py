"""What a cluster can apply of a specification, and the `yr.InvokeOptions` that ask for it.

A cluster starts an instance with one of several executors, and each ignores the options of the others.
`runtime` chooses `docker` or `supervisor`. Any other runtime, such as `runsc`, is one of `sandboxd`'s.
"""

import secrets
from typing import Any

import msgspec
import yr

from adx_shim import limits
from adx_shim.spec import Spec

# The platform's own spelling.
NAMESPACE = "yr_defalut_namespace"
SANDBOXD = "sandboxd"
_EXECUTORS = (SANDBOXD, "docker", "supervisor")
_SIZES = ("cpu", "memory", "cpu_limit", "mem_limit")
# The SDK keeps each in a C int.
_MAX_SIZE = 2**31 - 1
# The create topics that a cluster applies, with the executors that do.
_APPLIED_BY = {
    **dict.fromkeys((*_SIZES, "runtime", "rootfs", "mounts"), _EXECUTORS),
    "image": (SANDBOXD, "docker"),
    "rootfs.readonly": (SANDBOXD,),
    "extra_config": (SANDBOXD,),
    "extra_config.user": ("docker", "supervisor"),
}
# The SDK's bound on `namespace-name`.
_MAX_INSTANCE_ID_BYTES = 64
# The keys of a mount that sandboxd reads, and those of the other executors' own form.
_SANDBOXD_MOUNT = {"type", "target", "options", "host_path", "s3_config", "image_url"}
_HOST_MOUNT = {"source", "target", "readonly"}


def executor(spec: Spec) -> str:
    return spec.runtime if spec.runtime in _EXECUTORS else SANDBOXD


def why_not(topic: str, spec: Spec, restoring: bool) -> str | None:
    if topic == "env":  # The guest applies it.
        return None
    if topic not in _APPLIED_BY:
        return "yr has no option for it; leave it out"
    if restoring:
        return "a checkpoint is restored as it was; leave it out"
    if topic in _SIZES:
        return _why_not_size(topic, spec)
    chosen, rootfs = executor(spec), _rootfs(spec) or {}
    able = _APPLIED_BY[topic]
    if topic == "rootfs" and rootfs.get("type", "image") != "image":
        able = (SANDBOXD,)
    if chosen not in able:
        return f"yr's {chosen} executor ignores it; leave it out, or choose a runtime of {' or '.join(able)}"
    if topic == "mounts" and None in [_mount(mount, chosen) for mount in rootfs.get("mounts") or [{}]]:
        forms = "the contract's mounts and host_path" if chosen == SANDBOXD else "a plain bind of a host_path"
        return f"yr's {chosen} executor takes only {forms}, beside an image or a rootfs object"
    return None


def instance_name(identifier: str) -> str:
    """A name that no other instance has, since yr answers a create under a taken name with that instance."""
    suffix = f"-{secrets.token_hex(8)}"
    return identifier[: _MAX_INSTANCE_ID_BYTES - len(f"{NAMESPACE}-{suffix}")] + suffix


def invoke_options(spec: Spec, name: str, sandboxed: bool, trace_id: str | None) -> Any:
    """With `sandboxed`, ask for a sandbox even if `spec` names none.

    The guest applies `env` and `cwd`: yr would apply them to its worker, and fetch code from the latter.
    The shim serves ports and the tunnel, behind its token, and yr would publish them on the node.
    """
    extensions = {
        "lifecycle": "detached",
        # The worker ignores SIGTERM, and its guest is stopped first.
        "GRACEFUL_SHUTDOWN_TIME": "0",
        "host_user": spec.user,
        "extra_config": spec.extra_config,
        **_sandbox(spec, sandboxed),
    }
    return yr.InvokeOptions(
        name=name,
        namespace=NAMESPACE,
        trace_id=trace_id or "",
        **_sizes(spec),
        schedule_timeout_ms=1000 * spec.schedule_seconds,
        # The shim alone judges idleness. yr's clock would run on while the shim is down, and pass to clones.
        idle_timeout=-1,
        custom_extensions={key: value for key, value in extensions.items() if value},
    )


def _sizes(spec: Spec) -> dict[str, int]:
    """A limit of 0 is as its request."""
    asked = spec.resources
    return {
        "cpu": asked.cpu or min(limits.DEFAULT_CPU, asked.cpu_limit or _MAX_SIZE),
        "memory": asked.memory or min(limits.DEFAULT_MEMORY, asked.memory_limit or _MAX_SIZE),
        "cpu_limit": asked.cpu_limit or 0,
        "mem_limit": asked.memory_limit or 0,
    }


def _why_not_size(topic: str, spec: Spec) -> str | None:
    sizes = _sizes(spec)
    least = sizes[{"cpu_limit": "cpu", "mem_limit": "memory"}.get(topic, topic)]
    if sizes[topic] > _MAX_SIZE:
        return f"yr takes at most {_MAX_SIZE}; ask for less"
    return f"yr takes no limit below its request; ask for {least} or more" if sizes[topic] < least else None


def _sandbox(spec: Spec, sandboxed: bool) -> dict[str, str | None]:
    chosen, rootfs = executor(spec), _rootfs(spec)
    extensions: dict[str, str | None] = {} if chosen == SANDBOXD else {"sandbox_type": chosen}
    if rootfs is None:
        return extensions | {"rootfs": spec.rootfs}
    if spec.image:
        rootfs = {"type": "image", "imageurl": spec.image.name} | rootfs
    if spec.mounts:
        mounts = [_mount(mount, chosen) for mount in rootfs.pop("mounts")]
        if chosen == SANDBOXD:
            extensions["mounts"] = _text(mounts)
        else:
            rootfs["mounts"] = mounts
    if chosen == SANDBOXD and spec.runtime not in ("", SANDBOXD):
        rootfs["runtime"] = spec.runtime
    # sandboxd lays `rootfs` over the cluster's own, so an empty one asks for that.
    return extensions | {"rootfs": _text(rootfs) if rootfs or extensions or sandboxed else None}


def _rootfs(spec: Spec) -> dict[str, Any] | None:
    """None for a string that is no JSON object, which goes to the cluster as it is."""
    try:
        return msgspec.json.decode(spec.rootfs or "{}", type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):
        return None


def _mount(mount: dict[str, Any], chosen: str) -> dict[str, Any] | None:
    """The mount in the executor's own form, or None if it would drop some of it."""
    given = {key for key, value in mount.items() if value}
    if chosen == SANDBOXD:
        return mount if {"type", "target"} <= given <= _SANDBOXD_MOUNT else None
    if {"source", "target"} <= given <= _HOST_MOUNT:
        return mount
    flags = mount.get("options") or []
    if given - {"options"} != {"type", "target", "host_path"} or mount["type"] != "bind":
        return None
    if not isinstance(flags, list) or any(flag not in ("bind", "rbind", "ro", "rw") for flag in flags):
        return None
    return {"source": mount["host_path"], "target": mount["target"], "readonly": "ro" in flags}


def _text(document: object) -> str:
    return msgspec.json.encode(document).decode()
