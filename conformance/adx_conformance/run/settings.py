"""What the user asked for, as the commands and the pytest plugin hand it to the gate."""

import shlex
from collections.abc import Collection
from dataclasses import dataclass, field, fields
from pathlib import Path

PROFILE_NAMES = "core", "full"
SECRETS = {"shim_token", "execd_token"}


@dataclass(frozen=True, kw_only=True)
class Settings:
    contract: tuple[str, ...] = ()
    base: tuple[str, ...] = ()
    base_ref: str | None = None
    waivers: Path | None = None
    fail_on: str = "wording"
    # Each is NAME=URL.
    target: tuple[str, ...] = ()
    supports: tuple[str, ...] = ()
    like: str | None = None
    shim: str | None = None
    shim_token: str | None = field(default=None, repr=False)
    # None is `py`, but beside --target it does not ask for our shim.
    dialect: str | None = None
    isolation: str | None = None
    execd: str | None = None
    execd_token: str | None = field(default=None, repr=False)
    image: str | None = None
    ca_file: Path | None = None
    allow_remote: bool = False
    # The slowest right answer takes about 2 s on an idle machine.
    answer_timeout: float = 30
    recordings: Path | None = None
    allowlist: tuple[Path, ...] = ()
    profile: str = "full"
    only: tuple[str, ...] = ()
    seed: int = 0
    budget: float = 0
    fail_fast: bool = False

    @property
    def has_shim(self) -> bool:
        return not self.target or bool(self.shim or self.dialect)

    def flags(self, only: Collection[str] | None = None) -> str:
        """The options that give these settings again, with no token."""
        words: list[str] = []
        for option in fields(self):
            value = getattr(self, option.name)
            is_wanted = option.name not in SECRETS if only is None else option.name in only
            if not is_wanted or (value == option.default and option.name != "seed"):
                continue
            for item in value if isinstance(value, tuple) else [value]:
                words += [f"--{option.name.replace('_', '-')}", *([] if item is True else [str(item)])]
        return shlex.join(words)
