"""Folders as archives: the time for a file, the bytes that pass through the system, and shuffled reads."""

import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import report

import pccodec

SMALL_FILES, SMALL_POINTS = 200, 100


def spent(call: Callable[[], object]) -> np.ndarray:
    """CPU seconds, and the bytes read and written as Linux counts them, on a second run."""

    def counters() -> np.ndarray:
        read, written = (int(line.split()[1]) for line in Path("/proc/self/io").read_text().splitlines()[:2])
        return np.array([time.process_time(), read, written])

    call()
    before = counters()
    call()
    return counters() - before


def measure(name: str, folder: Path, output: Path, fast: bool) -> list[str]:
    sizes = [path.stat().st_size for path in folder.iterdir()]
    seconds, read, written = spent(lambda: pccodec.encode_archive(folder, output=output, fast=fast))
    archive, size = pccodec.Archive(output), output.stat().st_size
    fetching = spent(lambda: [archive[at] for at in reversed(range(len(archive)))])[0]
    row = [
        name + ", `--fast`" * fast,
        f"{size / sum(sizes):.3f}",
        f"{1000 * seconds / len(sizes):.1f}",
    ]
    row += [f"{read / sum(sizes):.1f}", f"{written / size:.1f}", f"{1000 * fetching / len(sizes):.1f}"]
    report.progress(*row)
    return row


def main() -> None:
    parser = report.parser(__doc__)
    parser.add_argument("runs", nargs="+", type=Path, help="folders of consecutive frames")
    options, random = parser.parse_args(), np.random.default_rng(0)
    with TemporaryDirectory() as scratch:
        (small := Path(scratch, "small")).mkdir()
        for at in range(SMALL_FILES):
            pccodec.write(small / f"{at}.ply", random.normal(size=(SMALL_POINTS, 3)).astype("f4"))
        folders = {run.name: run for run in options.runs} | {f"{SMALL_POINTS} random points": small}
        rows = [measure(*each, Path(scratch, "a.vpc"), fast) for each in folders.items() for fast in (False, True)]
    header = ["Folder", "Size / input", "Encode, ms a file", "Read / input", "Written / size", "Fetch, ms"]
    report.publish(options, "benchmarks.md", "archives", report.table(header, rows))


if __name__ == "__main__":
    main()
