"""Every field of a create is applied or refused, unless the shim was told to ignore it."""

import asyncio
from collections.abc import Collection, Mapping
from typing import NamedTuple

from adx_shim.engine.backends import Backend, CannotApply
from adx_shim.errors import ApiError
from adx_shim.http.creation import RESERVED_VARIABLE, ROOTLESS_MOUNTS, Creation
from adx_shim.network import policy
from adx_shim.spec import Spec

# The topics that a snapshot has settled.
_SETTLED = ("image", "rootfs", "runtime", "user", "group", "inheritEntrypoint", "process", "readinessProbe")
# No backend could apply these, so they are the request's fault.
_INVALID = {
    RESERVED_VARIABLE: "names that start with ADX_ are reserved; choose another",
    ROOTLESS_MOUNTS: "mounts require rootfs or image; give one, or an empty rootfs for the default",
}
# `extra_config` and `env` can hold any number of fields.
_MOST_SHOWN = 20


class Admitted(NamedTuple):
    spec: Spec
    unapplied: list[str]


class Admission:
    """Making one refuses at once what can be told at once. `complete` does the slow part."""

    def __init__(self, request: Creation, backend: Backend, ignored: Collection[str]) -> None:
        self._request = request
        self._backend = backend
        self._ignored = ignored
        self._unapplied: set[str] = set()
        self._screen()

    async def complete(self) -> Admitted:
        seconds = self._request.spec.create_seconds
        while True:
            try:
                async with asyncio.timeout(seconds):
                    return Admitted(await self._backend.prepare(self._request.spec), sorted(self._unapplied))
            except TimeoutError:
                raise ApiError(
                    504, f"the image was not ready within {seconds} s; the pull goes on, so try again"
                ) from None
            except CannotApply as refusal:
                fields = [field for field, topic in self._request.asked.items() if topic == refusal.topic]
                if not fields:
                    raise
                self._give_up(dict.fromkeys(fields, refusal.reason), 400)
                self._screen()

    def _screen(self) -> None:
        # Again after each loss, since one field may need another: an entrypoint needs its image.
        while reasons := {
            field: reason for field, topic in self._request.asked.items() if (reason := self._why_not(topic))
        }:
            self._give_up(reasons, 501)

    def _why_not(self, topic: str) -> str | None:
        restoring = self._request.snapshot_id is not None
        if topic in _INVALID:
            return _INVALID[topic]
        if restoring and topic in _SETTLED:
            return "the snapshot decides it; leave it out"
        if topic in policy.TOPICS:
            request = self._request
            return policy.why_not(topic, request.spec, request.network_policy, self._backend.network)
        return self._backend.why_not(topic, self._request.spec, restoring)

    def _give_up(self, reasons: Mapping[str, str], status: int) -> None:
        if refused := [field for field in reasons if not self._is_ignored(field)]:
            invalid = any(self._request.asked[field] in _INVALID for field in refused)
            shown = refused[:_MOST_SHOWN]
            causes = " ".join(f"{field} cannot be applied: {reasons[field]}." for field in shown)
            options = " ".join(f"--ignore {field}" for field in shown)
            raise ApiError(
                400 if invalid else status,
                f"{causes} To accept the request anyway, start the shim with {options}.",
            )
        self._unapplied.update(reasons)
        self._request.drop(reasons)

    def _is_ignored(self, field: str) -> bool:
        names = ("all", field, field.partition(".")[0], self._request.asked[field])
        return any(name in self._ignored for name in names)
