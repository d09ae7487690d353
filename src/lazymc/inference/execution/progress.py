"""The progress bar of a long run."""

import sys
import time
from typing import Any, Self

DELAY_SECONDS = 2.0


def is_writable(stream: Any) -> bool:
    """Under `pythonw` the standard streams are None, and a daemon may have closed them."""
    return stream is not None and not getattr(stream, "closed", False)


class Progress:
    """Shown if `wanted`; or, if that is None, on a terminal or in a notebook after a delay."""

    def __init__(self, wanted: bool | None) -> None:
        if wanted is None and is_writable(sys.stderr):
            self.enabled = "ipykernel" in sys.modules or sys.stderr.isatty()
        else:
            self.enabled = bool(wanted) and is_writable(sys.stderr)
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
        self.text = "".join(x if x.isprintable() else ascii(x)[1:-1] for x in text)

    def show(self, share: float) -> None:
        """Say how much of the stage is done."""
        if not self.enabled or time.monotonic() < self.due:
            return
        if self.bar is None:
            from rich import console, progress

            text = progress.TextColumn("{task.description}", markup=False)
            screen = console.Console(stderr=True, force_jupyter=False, force_terminal=True)
            bar = progress.Progress(
                progress.BarColumn(),
                progress.TimeElapsedColumn(),
                text,
                console=screen,
                transient=not self.forced,
                redirect_stdout=False,  # rich would read what the model prints as markup
                redirect_stderr=False,
            )
            bar.add_task(self.text, total=1.0)
            self.bar = bar
            bar.start()
        self.bar.update(self.bar.task_ids[0], description=self.text, completed=min(share, 0.999))
