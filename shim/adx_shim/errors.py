"""What can go wrong, in terms that every layer may raise."""


class Refused(Exception):
    """The shim cannot serve as it is set up. The text says why, and what to do."""


class ApiError(Exception):
    """A failed request. `error_code` is shown by the data plane and by provider commands."""

    def __init__(self, status: int, message: str, error_code: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.error_code = error_code

    @property
    def message(self) -> str:
        return str(self)
