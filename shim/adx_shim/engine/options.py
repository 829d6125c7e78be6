"""Maps an environment's specification to yr's options."""

from typing import Any

import yr
from yr.config_manager import ConfigManager

from adx_shim.spec import Spec

# The platform's own spelling.
DEFAULT_NAMESPACE = "yr_defalut_namespace"
# yr leaves a negative idle timeout unset.
_NO_IDLE_TIMEOUT = -1


def namespace() -> str:
    return ConfigManager().namespace or DEFAULT_NAMESPACE


def invoke_options(spec: Spec, name: str | None, trace_id: str | None) -> Any:
    """Return the `yr.InvokeOptions` that create the environment as the instance `name`."""
    options = yr.InvokeOptions(trace_id=trace_id or "")
    if name:
        # Calls go to "namespace-name", but yr registers that only if it is given the namespace.
        options.name, options.namespace = name, namespace()
    # yr can only delete an idle instance, so an idle pause is left to the shim.
    deletes_when_idle = spec.idle_seconds and spec.idle_action == "delete"
    options.idle_timeout = spec.idle_seconds if deletes_when_idle else _NO_IDLE_TIMEOUT
    if spec.resources.cpu is not None:
        options.cpu = spec.resources.cpu
    if spec.resources.memory is not None:
        options.memory = spec.resources.memory
    if spec.env is not None:
        options.env_vars = dict(spec.env)
    if spec.cwd is not None:
        options.runtime_env["working_dir"] = spec.cwd

    options.port_forwardings = [
        yr.PortForwarding(port=port.number, protocol=port.protocol.upper()) for port in spec.ports
    ]
    if spec.tunnel:
        options.port_forwardings.append(yr.PortForwarding(port=spec.tunnel.proxy_port - 1))

    extensions = {
        "sandbox_type": spec.runtime,
        "rootfs": spec.rootfs,
        "host_user": spec.user,
        "extra_config": spec.extra_config,
        "GRACEFUL_SHUTDOWN_TIME": "0" if spec.runtime == "docker" and spec.rootfs else None,
    }
    options.custom_extensions.update({key: value for key, value in extensions.items() if value})
    return options
