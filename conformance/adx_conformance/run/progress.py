"""A progress bar on a terminal, and a plain line now and then anywhere else."""

import contextlib
import time
from collections.abc import Callable, Iterator

from rich import progress
from rich.console import Console

# Told the phase, the scenarios done in it, and how many it has if that is known.
Progress = Callable[[str, int, int | None], None]
LINE_SECONDS = 10


@contextlib.contextmanager
def progress_shown() -> Iterator[Progress]:
    console = Console(stderr=True)
    if not console.is_terminal:
        last_phase, last_time = "", 0.0

        def line(phase: str, done: int, total: int | None) -> None:
            nonlocal last_phase, last_time
            if phase != last_phase:
                console.out(f"Running {phase}", highlight=False)
            elif time.monotonic() - last_time > LINE_SECONDS:
                console.out(f"  {done}{f' of {total}' if total else ''} scenarios", highlight=False)
            else:
                return
            last_phase, last_time = phase, time.monotonic()

        yield line
        return
    columns = (
        "{task.description}",
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=console, transient=True, refresh_per_second=4) as bar:
        tasks: dict[str, progress.TaskID] = {}

        def advance(phase: str, done: int, total: int | None) -> None:
            if phase not in tasks:
                tasks[phase] = bar.add_task(phase, total=total)
            bar.update(tasks[phase], completed=done)

        yield advance
