"""GET /api/instances: the directory of environments. It tells only of what took effect."""

import platform

from falcon.asgi import App, Request, Response

from adx_shim import limits
from adx_shim.environments.environment import Environment
from adx_shim.environments.registry import Environments
from adx_shim.errors import ApiError
from adx_shim.http.envelope import Result, answer, paging, parameter
from adx_shim.spec import Mount, Spec


def add_routes(app: App[Request, Response], environments: Environments, mode: str) -> None:
    app.add_route("/api/instances", _Instances(environments, mode))


class _Instances:
    def __init__(self, environments: Environments, mode: str) -> None:
        self._environments = environments
        self._mode = mode

    async def on_get(self, req: Request, resp: Response) -> None:
        page, identifier = paging(req, limits.MAX_PAGE_SIZE), parameter(req, "instance_id")
        if identifier == "":
            raise ApiError(400, "instance_id must not be empty")
        if identifier:
            resp.cache_control = ["no-store"]  # Variables may hold credentials.
            environment = self._environments.use(identifier)
            answer(req, resp, [self._view(environment) | _configuration(environment.record.spec)])
        else:
            found, token = self._environments.page(*page)
            answer(req, resp, {"items": [self._view(each) for each in found], "nextPageToken": token})

    def _view(self, environment: Environment) -> Result:
        spec, on_cluster = environment.record.spec, self._mode == "cluster"
        limited = self._environments.backend.limit_mechanism != "none"
        view = {
            "id": environment.id,
            "tenant_id": "default",
            "status": environment.status,
            "required_cpu": (spec.resources.cpu or limits.DEFAULT_CPU) if limited else 0,
            "required_mem": (spec.resources.memory or limits.DEFAULT_MEMORY) if limited else 0,
            "image": spec.image.name if spec.image and (spec.image.digest or on_cluster) else "",
            "labels": spec.labels,
            "runtime_class": spec.runtime if on_cluster else self._mode,
            "revision": environment.record.revision,
            "restart_attempts": environment.restarts,
            "restart_pending": environment.died,
            "runtime_id": environment.runtime_id,
        }
        # yr does not tell where it placed an instance. One machine never assigns an environment anew.
        placement = {"node_id": platform.node() or "local", "node_ip": None, "generation": 1}
        return view if on_cluster else view | placement


def _configuration(spec: Spec) -> Result:
    mounts = [
        {"source": {"type": "volume", "id": name}, "target": path, "options": []}
        for path, name in spec.volumes.items()
    ]
    execution = {
        "mounts": mounts + [_mount_view(mount) for mount in spec.mounts],
        "readiness_probe": spec.workload and spec.workload.readiness,
        "healthcheck_probe": None,
        "process": spec.workload and {"commands": spec.workload.commands, "cwd": spec.workload.cwd},
    }
    return {"env_vars": spec.env or {}, "execution": execution}


def _mount_view(mount: Mount) -> Result:
    source = {"type": mount.type, "image": mount.image and mount.image.name, "path": mount.host_path}
    given = {key: value for key, value in source.items() if value}
    return {"source": given, "target": mount.target, "options": mount.options}
