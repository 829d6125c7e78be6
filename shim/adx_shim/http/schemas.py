"""The management plane's request bodies, with the contract's types and bounds.

A default stands for "absent", so null passes nowhere.
"""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from adx_shim import limits

Natural = Annotated[int, Meta(ge=0)]
Positive = Annotated[int, Meta(ge=1)]
Port = Annotated[int, Meta(ge=1, le=65535)]
PortOrAny = Annotated[int, Meta(ge=0, le=65535)]
UpToADay = Annotated[int, Meta(ge=0, le=86_400)]
CopySeconds = Annotated[int, Meta(ge=1, le=limits.MAX_COPY_SECONDS)]
Text = Annotated[str, Meta(min_length=1)]
Identity = Annotated[str, Meta(min_length=1, max_length=256)]
AbsolutePath = Annotated[str, Meta(pattern="^/", description="an absolute path")]
Arguments = Annotated[list[str], Meta(min_length=1, max_length=256)]
Verdict = Literal["allow", "deny"]
SecurityMode = Literal["tls", "tls-token"]


class Closed(Struct, forbid_unknown_fields=True, rename="camel"):
    pass


class ClosedSnakeCase(Struct, forbid_unknown_fields=True):
    pass


class S3Source(Closed):
    endpoint: Text
    bucket: Text
    object: Text
    access_key: str = ""
    secret_key: str = ""


class Rootfs(Closed):
    runtime: str = ""
    type: Literal["image", "s3", "local"] = "image"
    imageurl: str = ""
    path: AbsolutePath | UnsetType = UNSET
    readonly: bool = False
    storage_info: S3Source | UnsetType = UNSET


class Mount(ClosedSnakeCase):
    type: Literal["bind", "erofs", "tmpfs"]
    target: AbsolutePath
    options: list[Text] = []
    image_url: str = ""
    s3_config: S3Source | UnsetType = UNSET
    # The official client sends these three, which the contract lacks.
    host_path: str = ""
    create_if_missing: bool = False
    create_options: dict[str, Any] = {}


class HttpProbe(Closed):
    port: Port
    path: Annotated[str, Meta(pattern="^/", max_length=2048)] = "/"


class TcpProbe(Closed):
    port: Port


class ExecProbe(Closed):
    command: Arguments


class WorkloadProcess(Closed):
    commands: Annotated[list[Arguments], Meta(min_length=1, max_length=32)] | UnsetType = UNSET
    user: Identity | UnsetType = UNSET
    cwd: AbsolutePath | UnsetType = UNSET


class ReadinessProbe(Closed):
    http_get: HttpProbe | UnsetType = UNSET
    tcp_socket: TcpProbe | UnsetType = UNSET
    exec: ExecProbe | UnsetType = UNSET
    initial_delay_seconds: UpToADay = 0
    period_seconds: Annotated[int, Meta(ge=1, le=86_400)] = 2
    timeout_seconds: Annotated[int, Meta(ge=1, le=3600)] = 1

    def __post_init__(self) -> None:
        if sum(action is not UNSET for action in (self.http_get, self.tcp_socket, self.exec)) != 1:
            raise ValueError("it needs exactly one of httpGet, tcpSocket and exec")


class HealthcheckProbe(ReadinessProbe):
    failure_threshold: Annotated[int, Meta(ge=1, le=2**32 - 1)] = 3


class PortRange(Closed):
    first: Port
    last: Port


class NetworkPeer(Closed):
    address: str = ""
    port: PortOrAny = 0
    cidr: str = ""
    domain: str = ""
    port_range: PortRange | UnsetType = UNSET


class NetworkRule(Closed):
    action: Verdict
    direction: Literal["ingress", "egress", "both"]
    protocol: Literal["any", "tcp", "udp", "icmp"]
    peer: NetworkPeer | UnsetType = UNSET
    environment_port: PortOrAny = 0
    environment_port_range: PortRange | UnsetType = UNSET
    priority: Annotated[int, Meta(ge=1, le=2**32 - 2)] = 1


class TrafficPolicy(Closed):
    ingress_default_action: Verdict
    egress_default_action: Verdict
    mode: Literal["stateless", "stateful"]
    rules: list[NetworkRule] = []


class DnsRule(Closed):
    action: Verdict
    pattern: Text


class DnsPolicy(Closed):
    default_action: Verdict
    rules: list[DnsRule] = []


class NetworkPolicy(Closed):
    block_network: bool = False
    dns_blacklist: list[Text] = []
    schema_version: Literal[2] = 2
    traffic: TrafficPolicy | UnsetType = UNSET
    dns: DnsPolicy | UnsetType = UNSET


class DataPlanePolicy(Closed):
    tunnel_security_mode: SecurityMode = "tls"
    port_forward_security_mode: SecurityMode = "tls"


class RestartPolicy(Closed):
    max_attempts: Natural
    initial_backoff_seconds: Natural
    max_backoff_seconds: Natural


class LabelOperation(Closed):
    label_key: Text
    type: Literal[0, 1, 2, 3] = 0
    label_values: list[str] = []

    def __post_init__(self) -> None:
        if self.type < 2 and not self.label_values:
            raise ValueError("types 0 and 1 need labelValues")


class ScheduleAffinity(Closed):
    label_ops: Annotated[list[LabelOperation], Meta(min_length=1, max_length=64)]
    kind: Literal[0, 1] = 0
    affinity: Literal[0, 1, 2, 3] = 0
    weight: Annotated[int, Meta(ge=0, le=1000)] = 0
    preferred_priority: bool = False
    preferred_anti_other_labels: bool = False

    def __post_init__(self) -> None:
        if self.preferred_anti_other_labels:
            raise ValueError("preferredAntiOtherLabels must be false")


class Tunnel(Closed):
    enabled: bool | UnsetType = UNSET
    proxy_port: Port = 8766


class ForAWhile(Closed, tag_field="kind", tag="ttl"):
    ttl_seconds: Positive


class ForEver(Closed, tag_field="kind", tag="forever"):
    pass


def retention_seconds(retention: ForAWhile | ForEver | UnsetType, default: int | None) -> int | None:
    if isinstance(retention, ForAWhile):
        return min(retention.ttl_seconds, limits.LONGEST_RETENTION_SECONDS)
    return default if retention is UNSET else None


class PauseRequest(Closed):
    retention: ForAWhile | ForEver | UnsetType = UNSET
    timeout_seconds: CopySeconds | UnsetType = UNSET


class PausePolicy(PauseRequest):
    storage: Literal["configured", "local", "shared"] = "configured"


class SnapshotRequest(Closed):
    name: str = ""
    timeout_seconds: CopySeconds = limits.DEFAULT_COPY_SECONDS


_SNAKE_CASE = ("cpu_limit", "mem_limit", "storage_limit_mb", "extra_config", "idle_timeout")


def _wire_name(field: str) -> str:
    first, *rest = field.split("_")
    return field if field in _SNAKE_CASE else first + "".join(map(str.title, rest))


class CreateRequest(Closed, rename=_wire_name):
    """The widest form. `creation` narrows it to the contract's in the execd dialect."""

    name: str = ""
    namespace: str = ""
    image: str = ""
    runtime: str = ""
    user: Identity | UnsetType = UNSET
    group: Identity | UnsetType = UNSET
    cwd: AbsolutePath | UnsetType = UNSET
    rootfs: str | dict[str, Any] = {}
    cpu: Natural | UnsetType = UNSET
    cpu_limit: Natural = 0
    memory: Natural | UnsetType = UNSET
    mem_limit: Natural = 0
    storage_mb: Positive | UnsetType = UNSET
    storage_limit_mb: Natural = 0
    env: dict[str, str] | UnsetType = UNSET
    labels: dict[str, str] = {}
    ports: list[str] = []
    snapshot_id: str = ""
    idle_timeout_seconds: Natural | UnsetType = UNSET
    idle_timeout: Natural | UnsetType = UNSET
    idle_action: Literal["delete", "pause"] = "delete"
    pause_options: PausePolicy | UnsetType = UNSET
    restart_policy: RestartPolicy | UnsetType = UNSET
    failover: bool = False
    inherit_entrypoint: bool = False
    process: WorkloadProcess | UnsetType = UNSET
    readiness_probe: ReadinessProbe | UnsetType = UNSET
    healthcheck_probe: HealthcheckProbe | UnsetType = UNSET
    mounts: list[dict[str, Any]] = []
    network: NetworkPolicy | UnsetType = UNSET
    data_plane: DataPlanePolicy | UnsetType = UNSET
    extra_config: dict[str, Any] = {}
    schedule_affinities: Annotated[list[ScheduleAffinity], Meta(max_length=256)] = []
    create_timeout_seconds: Natural = 0
    schedule_timeout_seconds: Natural = 0
    init_call_timeout_seconds: UpToADay = 0
    xpu: str = ""
    tunnel: Tunnel | UnsetType = UNSET
    # The official client sends this, which the contract lacks.
    lifecycle: str = ""


class ExtraConfig(Struct):
    """The keys of `extra_config` that mean something here. The others go to yr."""

    upstream: str = ""
    working_dir: str = ""
    user: str = ""
    volume_mounts: dict[str, str] = {}
