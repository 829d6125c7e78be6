"""Turns failures into JSON, in the shape of the plane that was called."""

import logging
import os
from typing import Any

import falcon
import msgspec

from adx_shim import disk
from adx_shim.dialect import Dialect
from adx_shim.engine.channel import GuestFailed, GuestStopped
from adx_shim.errors import ApiError
from adx_shim.http.routes import ErrorShape
from adx_shim.replay import ReplayConflict

log = logging.getLogger(__name__)

# Status: the design's code, upstream's code, retry, outcome.
_DETAILS = {
    400: ("invalid", "INVALID_ARGUMENT", "never", "not_started"),
    401: ("unauthenticated", "UNAUTHENTICATED", "never", "not_started"),
    403: ("permission_denied", "PERMISSION_DENIED", "never", "not_started"),
    404: ("not_found", "NOT_FOUND", "never", "terminal"),
    405: ("method_not_allowed", "METHOD_NOT_ALLOWED", "never", "not_started"),
    409: ("conflict", "CONFLICT", "never", "not_started"),
    413: ("too_large", "INVALID_ARGUMENT", "never", "not_started"),
    429: ("resource_exhausted", "RESOURCE_EXHAUSTED", "after_backoff", "not_started"),
    500: ("internal", "INTERNAL", "after_backoff", "unknown"),
    501: ("unsupported", "UNSUPPORTED", "never", "not_started"),
    503: ("unavailable", "UNAVAILABLE", "after_backoff", "not_started"),
    504: ("deadline_exceeded", "DEADLINE_EXCEEDED", "after_backoff", "not_started"),
    507: ("resource_exhausted", "RESOURCE_EXHAUSTED", "after_backoff", "not_started"),
}


def as_api_error(error: BaseException) -> ApiError:
    match error:
        case ApiError():
            return error
        case ReplayConflict():
            return ApiError(409, str(error))
        case GuestStopped():
            return ApiError(409, str(error), "ENVIRONMENT_STOPPED")
        case GuestFailed():
            # Not 503, which the official client answers by running the command again.
            return ApiError(500, str(error), "ENVIRONMENT_FAILED")
        case falcon.HTTPError():
            return ApiError(error.status_code, error.description or error.title or "bad request")
        case TimeoutError():
            return ApiError(504, f"{error.strerror or 'the operation timed out'}; nothing was changed")
        case OSError() if error.errno in disk.FULL:
            return ApiError(507, "the disk of the state directory is full; nothing was changed")
    log.error("unexpected failure", exc_info=error)
    # Its own text may name the host's paths.
    cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else type(error).__name__
    return ApiError(500, f"internal error: {cause}; the shim's log has the details")


def error_detail(status: int, dialect: Dialect) -> dict[str, str]:
    ours, upstream, retry, outcome = _DETAILS.get(status) or _DETAILS[400 if status < 500 else 500]
    return {"code": ours if dialect.lower_case_error_codes else upstream, "retry": retry, "outcome": outcome}


def error_body(error: ApiError, context: Any, dialect: Dialect) -> bytes:
    body: dict[str, Any]
    detail = error_detail(error.status, dialect)
    if context.policy.errors is ErrorShape.ENVELOPE:
        detail["requestId"] = context.request_id
        if context.operation_id:
            detail["operationId"] = context.operation_id
        body = {"code": error.status, "message": error.message, "data": None, "error": detail}
    elif context.policy.errors is ErrorShape.PROVIDER:
        body = {"error": {"code": error.error_code or detail["code"], "message": error.message}}
    else:
        body = {"error": error.message} | ({"error_code": error.error_code} if error.error_code else {})
    return msgspec.json.encode(body)
