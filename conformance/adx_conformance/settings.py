"""What the user asked for, as the commands and the pytest plugin hand it to the gate."""

import shlex
from dataclasses import dataclass, field, fields
from pathlib import Path

SECRETS = {"shim_token", "execd_token"}


@dataclass(frozen=True, kw_only=True)
class Settings:
    contract: tuple[str, ...] = ()
    base: tuple[str, ...] = ()
    shim: str | None = None
    shim_token: str | None = field(default=None, repr=False)
    dialect: str = "py"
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

    def flags(self) -> str:
        """The options that give these settings again, with no token."""
        words: list[str] = []
        for option in fields(self):
            value = getattr(self, option.name)
            if option.name in SECRETS or (value == option.default and option.name != "seed"):
                continue
            for item in value if isinstance(value, tuple) else [value]:
                words += [f"--{option.name.replace('_', '-')}", *([] if item is True else [str(item)])]
        return shlex.join(words)
