"""What commands say on standard error: complaints, summaries and progress."""

import sys
import time
from collections.abc import Sequence
from typing import Any

import click


def printable(text: str) -> str:
    """One line that a terminal shows as text, whatever a file's name holds."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def complain(message: str) -> None:
    click.echo(f"pccodec: {printable(message)}", err=True)


def show_table(rows: dict[str, object]) -> None:
    width = max(map(len, rows))
    for name, value in rows.items():
        click.echo(printable(f"{name:{width}}  {value}"))


class Report:
    """A progress bar while a job is long and a terminal is watching, then one summary line."""

    def __init__(self, quiet: bool) -> None:
        self._quiet, self._began = quiet, time.perf_counter()
        self._bar: Any = None

    def __enter__(self) -> "Report":
        return self

    def __exit__(self, *_: object) -> None:
        self._close_bar()

    def _close_bar(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def progress(self, stage: str, done: int, total: int) -> None:
        if self._quiet or not sys.stderr.isatty():
            return
        if not done:
            from tqdm import tqdm

            self._close_bar()
            waited = time.perf_counter() - self._began
            self._bar = tqdm(desc=stage, total=total, unit="tile", leave=False, delay=max(1 - waited, 0))
        self._bar.update(done - self._bar.n)

    def summarise(self, source: object, target: object, points: int, size: int, notes: Sequence[str] = ()) -> None:
        self._close_bar()
        rate = f", {8 * size / points:.4g} bpp" if points else ""
        figures = f"{points:,} points, {size:,} bytes{rate}, {time.perf_counter() - self._began:.2f} s"
        if not self._quiet:
            click.echo(printable("; ".join([f"{source} -> {target}: {figures}", *notes])), err=True)
