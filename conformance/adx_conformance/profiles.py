"""What a server is declared to implement. Nothing is inferred from its errors."""

CORE = frozenset(
    {
        *("createEnvironment", "deleteEnvironment"),
        *("process.exec", "file.read", "file.write", "file.list", "file.search"),
    }
)
SOCKETS = frozenset({"openPty", "watchCommands"})
SNAPSHOTS = frozenset({"createSnapshot", "listSnapshots", "getSnapshot", "deleteSnapshot"})
RESTORE_POINTS = frozenset({"pauseEnvironment", "resumeEnvironment", "reloadEnvironment"})
MANAGEMENT = frozenset(
    {
        *("createEnvironment", "deleteEnvironment", "listEnvironments"),
        *("getEnvironmentCapabilities", "listEnvironmentResources"),
        *RESTORE_POINTS,
        *SNAPSHOTS,
    }
)
FULL = frozenset(
    {
        *CORE,
        *MANAGEMENT,
        *SOCKETS,
        *("process.start", "process.get", "process.poll", "process.wait", "process.kill", "process.list"),
        *("process.capabilities", "process.stdin", "entrypoint.poll"),
        *("file.exists", "file.stat", "file.mkdir", "file.remove", "file.rename"),
        *("file.read_chunk", "file.write_chunk"),
        *("shell.create", "shell.run", "shell.poll", "shell.close"),
        *("runtimeHealth", "uploadFile", "getUploadStatus", "commitUpload", "downloadFile"),
    }
)
PROFILES = {"core": CORE, "full": FULL}

# After a difference in one of these, both servers are still in the same state.
READ_ONLY = frozenset(
    {
        *("file.read", "file.list", "file.search", "file.exists", "file.stat", "file.read_chunk"),
        *("process.get", "process.poll", "process.wait", "process.list", "process.capabilities"),
        *("entrypoint.poll", "shell.poll", "runtimeHealth", "getUploadStatus", "downloadFile"),
        *("listEnvironments", "getEnvironmentCapabilities", "listEnvironmentResources"),
        *("listSnapshots", "getSnapshot"),
    }
)
