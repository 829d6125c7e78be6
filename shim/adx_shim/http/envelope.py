"""What the management plane's routes share: the envelope, pages, and operation ids that replay."""

import base64
import re
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
from falcon.asgi import Request, Response

from adx_shim import limits
from adx_shim.dialect import Dialect
from adx_shim.environments import tasks
from adx_shim.environments.registry import Environments
from adx_shim.errors import ApiError
from adx_shim.http.errors import error_detail
from adx_shim.replay import ReplayCache

Result = dict[str, Any]

V1 = "/api/environment/v1"


def identify(req: Request, resp: Response) -> None:
    resp.set_header("X-Request-Id", req.context.request_id)


def answer(req: Request, resp: Response, document: object) -> None:
    identify(req, resp)
    resp.data = msgspec.json.encode(document)


def envelop(req: Request, resp: Response, result: Result) -> None:
    data = base64.b64encode(msgspec.json.encode(result)).decode()
    answer(req, resp, {"code": 200, "message": "ok", "data": data})


def require_operation_id(req: Request, operation: str | None) -> str:
    value = req.get_header("X-ADX-Request-ID") or ""
    if operation:
        pattern = f"{operation}-[A-Za-z0-9][A-Za-z0-9._-]{{0,127}}"
        form = (
            f"look like {operation}-1: after the hyphen, a letter or digit and up to 127 of A-Z a-z 0-9 . _ -"
        )
    else:
        pattern, form = ".{1,128}", "have 1 to 128 characters"
    if not re.fullmatch(pattern, value):
        raise ApiError(400, f"the header X-ADX-Request-ID is required, and must {form}")
    req.context.operation_id = value
    return value


def parameter(req: Request, name: str) -> str | None:
    value = req.params.get(name)
    if isinstance(value, list):
        raise ApiError(400, f"{name} must be given once")
    return value


def paging(req: Request, largest: int | None) -> tuple[str, int]:
    text = parameter(req, "pageSize")
    size = (
        limits.DEFAULT_PAGE_SIZE if text is None else int(text) if re.fullmatch("[0-9]{1,400}", text) else 0
    )
    if not 1 <= size <= (largest or size):
        raise ApiError(400, f"pageSize must be an integer from 1{f' to {largest}' if largest else ''}")
    return parameter(req, "pageToken") or "", size


class Operations:
    def __init__(self, environments: Environments, dialect: Dialect) -> None:
        self._environments = environments
        self._dialect = dialect
        self._replays = ReplayCache[Result | ApiError](lambda outcome: len(str(outcome)))

    async def once(
        self,
        req: Request,
        key: str,
        work: Callable[[], Awaitable[Result]],
        body: bytes = b"",
        *,
        environment: str | None = None,
    ) -> Result:
        """Do `work`, or repeat what the same request got before. A failure worth retrying is not kept.

        With `environment`, the key belongs to one life of that id, and is fresh for its next owner.
        """

        @tasks.uninterrupted
        async def attempt() -> Result | ApiError:
            try:
                with self._environments.state.unnamed():
                    return await work()
            except ApiError as error:
                if error_detail(error.status, self._dialect)["retry"] != "never":
                    raise
                return ApiError(error.status, error.message)

        life = environment and self._environments.life(environment)
        outcome = await self._replays.run((req.method, req.path, life, key), body, attempt)
        if isinstance(outcome, ApiError):
            raise ApiError(outcome.status, outcome.message)
        return outcome
