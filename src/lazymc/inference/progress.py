"""The progress bar of a long run."""

import sys
import time
from typing import Any, Self

DELAY_SECONDS = 2.0


class Progress:
    """Shown if `wanted`; or, if that is None, on a terminal or in a notebook after a delay."""

    def __init__(self, wanted: bool | None) -> None:
        watched = sys.stderr.isatty() or "ipykernel" in sys.modules
        self.enabled = watched if wanted is None else wanted
        self.forced = bool(wanted)
        self.due = time.monotonic() + (0.0 if wanted else DELAY_SECONDS)
        self.text = ""
        self.bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        if self.bar:
            self.bar.stop()

    def stage(self, text: str) -> None:
        """Say what is being done."""
        self.text = text

    def show(self, share: float) -> None:
        """Say how much of the stage is done."""
        if not self.enabled or time.monotonic() < self.due:
            return
        if self.bar is None:
            from rich import console, progress

            columns = progress.BarColumn(), progress.TimeElapsedColumn(), "{task.description}"
            screen = console.Console(stderr=True, force_jupyter=False, force_terminal=True)
            bar = progress.Progress(*columns, console=screen, transient=not self.forced)
            bar.add_task(self.text, total=1.0)
            self.bar = bar
            bar.start()
        self.bar.update(self.bar.task_ids[0], description=self.text, completed=min(share, 0.999))
