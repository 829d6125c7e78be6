"""The failure that every command reports with exit code 2."""

COULD_NOT_RUN = 2


class CannotRun(Exception):
    """Something that the user can put right stops the work. The message names the cause."""
