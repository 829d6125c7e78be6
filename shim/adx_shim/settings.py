"""How a shim is set up. `serve` and plain gunicorn read the same variables."""

import dataclasses
import difflib
import ipaddress
import os
from pathlib import Path
from typing import Self

from adx_shim.dialect import DIALECTS
from adx_shim.errors import Refused
from adx_shim.http.schemas import CreateRequest

DEFAULT_BIND = "127.0.0.1:8700"
CHOICES = {
    "dialect": tuple(DIALECTS),
    "isolation": ("bubblewrap", "none"),
    "network": ("none", "host"),
    "pull": ("missing", "always", "never"),
}


def _default_state_dir() -> str:
    return os.path.join(os.environ.get("XDG_STATE_HOME") or "~/.local/state", "adx-shim")


@dataclasses.dataclass(frozen=True)
class Settings:
    dialect: str = "py"
    isolation: str = "bubblewrap"
    network: str = "none"
    state_dir: str = dataclasses.field(default_factory=_default_state_dir)
    token: str | None = dataclasses.field(default=None, repr=False)
    yr_address: str | None = None
    # Create fields, separated by commas.
    ignore: str = ""
    pull: str = "missing"

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise Refused(f"{name} must be {' or '.join(choices)}, not {value!r}")
        if self.network == "host" and not self.token:
            raise Refused("--network host lets an environment reach this API, so it needs --token")
        if self.token and not all("!" <= character <= "~" for character in self.token):
            raise Refused("the token must be printable ASCII without spaces, to fit in a header")
        fields = CreateRequest.__struct_encode_fields__
        for name in self.ignored:
            if name != "all" and (field := name.partition(".")[0]) not in fields:
                hint = "".join(
                    f"; did you mean {near}?" for near in difflib.get_close_matches(field, fields, 1)
                )
                raise Refused(f"--ignore takes a field of a create request, or all, not {name!r}{hint}")

    @classmethod
    def load(cls) -> Self:
        """Take each setting from its ADX_SHIM_ variable, if that is set."""
        values = {"yr_address": os.environ.get("YR_SERVER_ADDRESS") or None}
        for field in dataclasses.fields(cls):
            if value := os.environ.get(f"ADX_SHIM_{field.name.upper()}"):
                values[field.name] = value
        return cls(**values)  # type: ignore[arg-type]

    @property
    def ignored(self) -> list[str]:
        return sorted({name.strip() for name in self.ignore.split(",")} - {""})

    @property
    def state_path(self) -> Path:
        try:
            return Path(self.state_dir).expanduser().resolve()
        except RuntimeError as error:  # No home directory, or a loop of links.
            raise Refused(f"{self.state_dir} leads nowhere ({error}); give --state-dir a full path") from None

    @property
    def mode(self) -> str:
        """What keeps environments apart: `bubblewrap`, `none` or `cluster`."""
        return "cluster" if self.yr_address else self.isolation


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
