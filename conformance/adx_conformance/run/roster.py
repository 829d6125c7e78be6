"""The live targets that the settings name, and what each of them supports."""

import difflib
import fnmatch
import os
import re
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path

from adx_conformance.contract.model import Contract
from adx_conformance.operations.calls import Router
from adx_conformance.operations.catalogue import PROFILES
from adx_conformance.run.settings import Settings
from adx_conformance.targets import processes
from adx_conformance.targets.connection import Access, Connection, checked_url
from adx_conformance.targets.target import AS_DESIGNED, CONTRACT, EXECD, LIKE_EXECD, SHIM, Kind, Target
from adx_conformance.values.errors import CannotRun


def connections(settings: Settings, router: Router) -> list[Connection]:
    access = partial(Access, timeout=settings.answer_timeout, ca_file=settings.ca_file)
    named = list(_named_targets(settings))
    found: list[tuple[Target, Access]] = []
    if settings.has_shim:
        shim = Target(name=SHIM, kind=Kind.SHIM, authorities=AS_DESIGNED)
        shim.url = settings.shim and checked_url("--shim", settings.shim, settings.allow_remote)
        shim.launch = partial(processes.shim, settings.dialect or "py", settings.isolation)
        found.append((shim, access(token=settings.shim_token, token_source="--shim-token")))
    if given := settings.execd:
        execd = Target(name=EXECD, kind=Kind.EXECD, authorities=LIKE_EXECD, image=settings.image)
        execd.url = checked_url("--execd", given, settings.allow_remote) if "://" in given else None
        execd.launch = lambda scenario: processes.execd(
            Path(given), settings.isolation, scenario.server_env if scenario else None
        )
        found.append((execd, access(token=settings.execd_token, token_source="--execd-token")))
    for name, url in named:
        if any(target.name == name for target, _ in found):
            raise CannotRun(f"--target {name}: this run already has a target of that name")
        variable = "ADX_TOKEN_" + re.sub(r"\W", "_", name).upper()
        kind = Kind.EXECD if name == EXECD else Kind.OTHER
        authorities = LIKE_EXECD if settings.like or kind is Kind.EXECD else CONTRACT
        target = Target(name=name, kind=kind, authorities=authorities, url=url, image=settings.image)
        found.append((target, access(token=os.environ.get(variable) or None, token_source=variable)))
    # Beside other people's servers, --supports is about them.
    limited = [name for name, _ in named] or [target.name for target, _ in found]
    for target, _ in found:
        target.unsupported = _unsupported(settings, router.contract, target.name, limited)
    return [Connection(target, how, router) for target, how in found]


def _named_targets(settings: Settings) -> Iterator[tuple[str, str]]:
    for given in settings.target:
        name, _, url = given.partition("=")
        if not (url and re.fullmatch(r"[A-Za-z0-9][\w.-]{0,39}", name, re.ASCII)):
            raise CannotRun(
                "--target takes NAME=URL, such as mine=http://127.0.0.1:8080; "
                "a name has letters, digits, `.`, `_` and `-`"
            )
        yield name, checked_url(f"--target {name}", url, settings.allow_remote)


def _unsupported(
    settings: Settings, contract: Contract, name: str, limited: Collection[str]
) -> dict[str, str]:
    wanted: set[str] = set()
    unwanted: set[str] = set()
    for given in settings.supports:
        owner, _, patterns = given.rpartition("=")
        if owner and owner not in limited:
            raise CannotRun(f"--supports {given}: no --target is called {owner}")
        for pattern in patterns.split(",") if owner == name or (not owner and name in limited) else ():
            chosen = unwanted if pattern.startswith("!") else wanted
            chosen.update(operations_named(contract, pattern.removeprefix("!").strip(), "--supports"))
    reasons = {
        other: "not among --supports"
        for other in contract.operations
        if other in unwanted or (wanted and other not in wanted)
    }
    if settings.profile != "full":
        outside = contract.operations.keys() - PROFILES[settings.profile]
        reasons |= dict.fromkeys(outside, f"not in the {settings.profile} profile")
    return reasons


def operations_named(contract: Contract, pattern: str, option: str) -> list[str]:
    operation = contract.find(pattern)
    if named := [operation.id] if operation else fnmatch.filter(contract.operations, pattern):
        return named
    raise CannotRun(
        f"{option} {pattern}: the contract has no such operation{suggestion(pattern, contract.operations)}"
    )


def suggestion(name: str, names: Collection[str]) -> str:
    return "".join(f"; try {close}" for close in difflib.get_close_matches(name, names, n=1))
