"""The bounds that the service enforces. Those inside an environment are in `guest/limits.py`."""

MIB = 2**20

# The design's limit for one JSON request. Uploads stream and have none.
MAX_BODY_BYTES = 512 * MIB
# What is not the `data` of a write, and how many values that or a management request may hold.
# They bound the time for which decoding one request holds up all others.
MAX_ARGUMENTS_BYTES = 32 * MIB
MAX_JSON_VALUES = 100_000
# Bodies above the first size share the second, and wait their turn. One that is larger still goes alone.
LARGE_BODY_BYTES = MIB
BODY_BUDGET_BYTES = 256 * MIB
# One that has been waited for this long moves to disk if others want its share.
SLOW_BODY_SECONDS = 2.0
# Memory for large answers to requests with an id, while they are collected and sent. The rest goes to disk.
ANSWER_BUDGET_BYTES = 64 * MIB
# What that leaves free on the disk, for the environments' own files.
SPOOL_RESERVE_BYTES = 256 * MIB
# After an early answer, how long the rest of the request may pause while it is read and dropped.
LINGER_SECONDS = 2
# A create request is a few kilobytes, besides its variables.
MAX_MANAGEMENT_BODY_BYTES = 4 * MIB
# The contract's bound on a request id, and the design's on a trace id.
MAX_REQUEST_ID_LENGTH = 128
# How long a request body may stall. gunicorn also replaces a worker that is silent for this long.
STALL_SECONDS = 30
# Longer than the 30 s for which the official client pools a connection, so the client closes first.
KEEP_ALIVE_SECONDS = 75
# How long requests in flight may take to finish after SIGTERM.
DRAIN_SECONDS = 10
# Room for a 4,096-byte path in a query, with every byte percent-encoded.
MAX_REQUEST_LINE_BYTES = 16 * 2**10
# One message on a WebSocket of the API. The tunnel's client sends at most half as much.
MAX_SOCKET_MESSAGE_BYTES = 16 * MIB
# Commands watched on one socket: as many as one environment can have.
MAX_SUBSCRIPTIONS = 4096
# Room to name them all in one message. Twice what execd takes.
MAX_WATCH_MESSAGE_BYTES = 2 * MIB

# Answers kept for request ids. The official client retries within seconds, and gives every call an id.
# Ten minutes also covers a person retrying by hand; the other two bound what steady traffic costs.
REPLAY_SECONDS = 600.0
MAX_REPLAY_ANSWERS = 10_000
MAX_REPLAY_BYTES = 64 * MIB
# Answers above this size have as much room again, so that they push out no small one.
LARGE_ANSWER_BYTES = MIB

# About 10 MB and two descriptors each while idle.
MAX_ENVIRONMENTS = 1000
MAX_SNAPSHOTS = 10_000
MAX_VOLUMES = 1000
# Each one adds to the time that bubblewrap needs to start.
MAX_VOLUME_MOUNTS = 32
# A working directory or a mount path: Linux's bound on a path, less room for the state directory in front.
MAX_PATH_BYTES = 1024
# Linux starts no process with a longer NAME=value, or with over 2 MiB of variables and arguments.
MAX_VARIABLE_BYTES = 128 * 2**10 - 1
MAX_ENV_BYTES = MIB
# An id also names a directory, and fits in a DNS label.
MAX_ID_LENGTH = 63
# The usual soft limit of 1,024 is too few for the environments and their callers.
OPEN_FILES = 65_536

# How long a request that does not reach the cluster is repeated before its caller gets 503.
CLUSTER_RETRY_SECONDS = 10.0
# The same for a guest's channel. Giving up ends its commands, so this outlasts a frontend's restart.
RECONNECT_SECONDS = 120.0
# How long a call that does no real work may take on a cluster: the SDK's own bound on a signal.
CLUSTER_ANSWER_SECONDS = 30.0

# Below these a guest and a shell cannot work: the guest takes 10 MiB, and 20 ms of CPU to start.
MIN_MEMORY = 32
MIN_CPU = 100
# Processes and threads in one environment, as Podman allows by default.
MAX_PROCESSES = 2048
# What environments leave to the service: MiB of memory, and the rest of the machine's processes.
SERVICE_MEMORY = 512
ENVIRONMENTS_SHARE_OF_PROCESSES = 0.75
# Where processes are scarce, it takes this many environments at their limit to use up that share.
RUNAWAYS_AT_ONCE = 3

# A registry's 255 characters for a repository, with a tag and a digest.
MAX_IMAGE_NAME_LENGTH = 512
# For a manifest of a few kilobytes; and for an image's layers, which is 10 GB at 3 MB a second.
REGISTRY_SECONDS = 30
PULL_SECONDS = 3600
MAX_PULLS = 4
# Linux's bound on a file's name.
MAX_NAME_BYTES = 255

# The contract's defaults and bounds.
DEFAULT_PAGE_SIZE = 100
MAX_PAGE_SIZE = 1000
DEFAULT_CPU = 1000
DEFAULT_MEMORY = 2048
DEFAULT_CREATE_SECONDS = 90
DEFAULT_SCHEDULE_SECONDS = 30
DEFAULT_READY_SECONDS = 30
DEFAULT_COPY_SECONDS = 300
MAX_COPY_SECONDS = 3600
DEFAULT_RETENTION_SECONDS = 90_000
# How long a delete waits for its files to go. A million can take minutes, and the official client waits one.
ERASE_SECONDS = 2.0
# The contract puts no bound on durations. A century fits every clock.
LONGEST_SECONDS = 100 * 365 * 86_400
# A retention sets no timer, and its end is reported, so it is cut only to what a JSON number holds exactly.
LONGEST_RETENTION_SECONDS = 2**52
# How late an idle environment or an expired restore point may be noticed.
SWEEP_SECONDS = 0.25
