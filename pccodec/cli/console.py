"""What commands say on standard error: complaints, summaries and progress."""

import re
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import click

_TICK_SECONDS = 1.0  # between drawings of a bar, and before the first


def printable(text: str) -> str:
    """One line that a terminal shows as text, whatever a file's name holds."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def with_flags(message: str) -> str:
    """The library's messages name its arguments, as `max_error` or `names=False`. Here those are flags."""
    return re.sub(
        r"`([a-z_]+)(=False)?`", lambda name: f"--{'no-' if name[2] else ''}{name[1].replace('_', '-')}", message
    )


def complain(message: str) -> None:
    click.echo(f"pccodec: {printable(with_flags(message))}", err=True)


def show_table(rows: dict[str, object]) -> None:
    width = max(map(len, rows))
    for name, value in rows.items():
        click.echo(printable(f"{name:{width}}  {value}"))


class Done(NamedTuple):
    points: int
    size: int
    seconds: float = 0.0
    notes: Sequence[str] = ()
    is_part: bool = False  # of the file's points, so that its size over them is no rate

    def line(self, source: object, target: object) -> str:
        rate = f", {8 * self.size / self.points:.4g} bpp" if self.points and not self.is_part else ""
        figures = f"{self.points:,} points, {self.size:,} bytes{rate}, {self.seconds:.2f} s"
        return "; ".join([f"{source} -> {target}: {figures}", *map(with_flags, self.notes)])


class Report:
    """A progress bar while a job is long and a terminal is watching, then one summary line."""

    def __init__(self, quiet: bool) -> None:
        self._quiet, self._began = quiet, time.perf_counter()
        self._bar: Any = None
        self._drawing, self._ended = threading.RLock(), threading.Event()
        self._clock: threading.Thread | None = None

    def __enter__(self) -> "Report":
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._close_bar()

    def _close_bar(self) -> None:
        with self._drawing:
            if self._bar is not None:
                self._bar.close()
                self._bar = None

    def _keep_time(self) -> None:
        """One tile can take minutes, in which the bar would not be drawn."""
        while not self._ended.wait(_TICK_SECONDS):
            with self._drawing:
                if self._bar is not None:
                    self._bar.update(0)

    def progress(self, stage: str, done: int, total: int) -> None:
        if self._quiet or not sys.stderr.isatty():
            return
        with self._drawing:
            if not done or self._bar is None or self._bar.desc != stage:
                from tqdm import tqdm

                self._close_bar()
                delay = max(_TICK_SECONDS - (time.perf_counter() - self._began), 0)
                self._bar = tqdm(desc=stage, total=total, initial=done, unit="", leave=False, delay=delay, miniters=0)
            self._bar.total = total
            self._bar.update(done - self._bar.n)
        if self._clock is None:
            self._clock = threading.Thread(target=self._keep_time, daemon=True)
            self._clock.start()

    def say(self, line: str) -> None:
        if not self._quiet:
            with self.cleared():
                click.echo(printable(line), err=True)

    def complain(self, message: str) -> None:
        with self.cleared():
            complain(message)

    @contextmanager
    def cleared(self) -> Iterator[None]:
        """For writing lines. The bar's next update draws it again."""
        with self._drawing:
            if self._bar is not None:
                self._bar.clear()
            yield

    def summarise(
        self, source: object, target: object, points: int, size: int, notes: Sequence[str] = (), is_part: bool = False
    ) -> None:
        self._close_bar()
        self.say(Done(points, size, time.perf_counter() - self._began, notes, is_part).line(source, target))
