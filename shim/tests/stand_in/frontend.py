"""The HTTP interface that yr's driver calls, and the faults that a test can put into it."""

import asyncio
import dataclasses
import random
import uuid

from aiohttp import web
from google.protobuf.json_format import MessageToDict

from stand_in import workers
from stand_in.messages import Refusal, kind

CreateRequest = kind("core_service.CreateRequest")
InvokeRequest = kind("core_service.InvokeRequest")
KillRequest = kind("core_service.KillRequest")
KillResponse = kind("core_service.KillResponse")
NotifyRequest = kind("runtime_service.NotifyRequest")

# yr's snapshot manager puts this in place of a time to live that is not positive.
DEFAULT_CHECKPOINT_SECONDS = 7 * 86_400


@dataclasses.dataclass
class Faults:
    # Every connection is cut as soon as it brings a request.
    down: bool = False
    # The share of calls whose connection is cut: half before the worker has the call, half after it answered.
    lossy: float = 0
    # The name of an error code and a message, with which to refuse each of these.
    create: list[str] | None = None
    restore: list[str] | None = None
    snapshot: list[str] | None = None
    # False for a cluster that has no container configured, and so ignores `rootfs`.
    sandboxd: bool = True


@dataclasses.dataclass
class Checkpoint:
    """An instance's files and how it was made. Unlike yr's, it holds no memory and no processes."""

    request: CreateRequest
    seconds: int


class Frontend:
    def __init__(self, node):
        self._node = node
        self._faults = Faults()
        self._chance = random.Random(1)
        self._checkpoints = {}
        self._connections = set()

    def application(self):
        application = web.Application(client_max_size=128 * 2**20)
        calls = {
            "create": self._route(self._create, CreateRequest, NotifyRequest),
            "invoke": self._route(self._invoke, InvokeRequest, NotifyRequest),
            "kill": self._route(self._signal, KillRequest, KillResponse),
        }
        application.add_routes(
            [
                *(web.post(f"/serverless/v1/posix/instance/{name}", call) for name, call in calls.items()),
                web.get("/serverless/v1/capabilities", self._capabilities),
                web.route("*", "/client/v1/lease{tail:.*}", self._lease),
                web.get("/global-scheduler/resources", self._resources),
                web.get("/stand-in/state", self._state),
                web.put("/stand-in/faults", self._set_faults),
                web.post("/stand-in/drop", self._drop),
                web.delete("/stand-in/instances/{id}", self._lose),
            ]
        )
        return application

    def _route(self, serve, asked, answered):
        async def handle(http):
            connection, message = http.transport, asked.FromString(await http.read())
            self._connections.add(connection)
            luck = self._chance.random()
            if self._faults.down or luck < self._faults.lossy / 2:
                connection.abort()
                return web.Response()
            try:
                fields = await serve(message)
            except Refusal as refusal:
                fields = refusal.fields
            if answered is NotifyRequest:
                fields = {"instanceID": getattr(message, "designatedInstanceID", "")} | fields
                fields["requestID"] = message.requestID
            if self._faults.down or luck < self._faults.lossy:
                connection.abort()
            return web.Response(body=answered(**fields).SerializeToString())

        return handle

    async def _create(self, request):
        if self._faults.create:
            raise Refusal(*self._faults.create)
        options = request.createOptions
        sandboxed = "sandbox_type" in options or ("rootfs" in options and self._faults.sandboxd)
        instance = request.designatedInstanceID or uuid.uuid4().hex
        result = await self._node.start(instance, request, sandboxed)
        return {"code": result.code, "message": result.message, "instanceID": instance}

    async def _invoke(self, request):
        result = await self._node.find(request.instanceID).call(
            requestID=request.requestID,
            function=request.function,
            args=request.args,
            traceID=request.traceID,
            returnObjectIDs=request.returnObjectIDs,
            bypass_datasystem=request.invokeOptions.bypass_datasystem,
        )
        return {
            name: getattr(result, name) for name in ("code", "message", "smallObjects", "stackTraceInfos")
        }

    async def _signal(self, request):
        match request.signal:
            case 1 | 3:
                await self._node.end(request.instanceID)
            case 2:  # A driver leaves, and its instances go unless they are detached.
                for instance, worker in list(self._node.workers.items()):
                    if worker.request.createOptions.get("lifecycle") != "detached":
                        await self._node.end(instance)
            case 9:  # A driver asks to hear of an instance's end. Over HTTP it never would.
                pass
            case 18:
                return await self._snapshot(request)
            case 19:
                return await self._restore(request.instanceID)
            case 22:
                asked = kind("messages.DeleteSnapshotRequest").FromString(request.payload)
                if self._checkpoints.pop(asked.checkpointID, None):
                    await workers.remove(self._node.directory / asked.checkpointID)
            case other:
                raise Refusal("ERR_PARAM_INVALID", f"the stand-in does not know the signal {other}")
        return {}

    async def _snapshot(self, request):
        if self._faults.snapshot:
            raise Refusal(*self._faults.snapshot)
        worker = self._node.find(request.instanceID)
        if not worker.sandboxed or "sandbox_type" in worker.request.createOptions:
            raise Refusal("ERR_INNER_SYSTEM_ERROR", "Snapshot is not supported for this executor")
        options = kind("core_service.SnapOptions").FromString(request.payload)
        checkpoint = f"checkpoint-{uuid.uuid4().hex}"
        await workers.copy(worker.root, self._node.directory / checkpoint)
        seconds = options.ttl if options.ttl > 0 else DEFAULT_CHECKPOINT_SECONDS
        self._checkpoints[checkpoint] = Checkpoint(worker.request, seconds)
        if not options.leaveRunning:
            await self._node.end(request.instanceID)
        return {"payload": kind("core_service.SnapInfo")(snapshotID=checkpoint).SerializeToString()}

    async def _restore(self, checkpoint):
        if self._faults.restore:
            raise Refusal(*self._faults.restore)
        if checkpoint not in self._checkpoints:
            raise Refusal("ERR_INSTANCE_NOT_FOUND", "snapshot not found")
        # As on a cluster, the new id has no namespace in it.
        instance = f"{checkpoint}-{uuid.uuid4().hex[:8]}"
        await self._node.start(
            instance, self._checkpoints[checkpoint].request, True, self._node.directory / checkpoint
        )
        return {"payload": kind("core_service.SnapStartedInfo")(instanceID=instance).SerializeToString()}

    async def _capabilities(self, http):
        return web.json_response({"dataSystem": {"dataSystemDeployed": False, "bypassDataSystem": True}})

    async def _lease(self, http):
        self._connections.add(http.transport)
        return web.Response()

    async def _resources(self, http):
        offer = {"resources": {"CPU": {"scalar": {"value": 2000}}, "Memory": {"scalar": {"value": 4096}}}}
        node = {"id": "stand-in", "capacity": offer, "allocatable": offer}
        answer = kind("messages.QueryResourcesInfoResponse")(resource={"fragment": {"stand-in": node}})
        return web.Response(body=answer.SerializeToString())

    async def _state(self, http):
        instances = {
            instance: {
                "pid": worker.process and worker.process.pid,
                "root": str(worker.root),
                "options": dict(worker.request.createOptions),
                "scheduling": MessageToDict(worker.request.schedulingOps),
            }
            for instance, worker in self._node.workers.items()
        }
        checkpoints = {name: checkpoint.seconds for name, checkpoint in self._checkpoints.items()}
        return web.json_response({"instances": instances, "checkpoints": checkpoints})

    async def _set_faults(self, http):
        self._faults = Faults(**await http.json())
        return web.Response()

    async def _drop(self, http):
        connections = [connection for connection in self._connections if not connection.is_closing()]
        self._connections.clear()
        for connection in connections:
            connection.abort()
        await asyncio.sleep(0)
        return web.json_response(len(connections))

    async def _lose(self, http):
        await self._node.end(http.match_info["id"])
        return web.Response()
