"""Every benchmark's options and output: Markdown on standard output, and with --update in the docs too."""

import argparse
import csv
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).resolve().parent.parent / "docs"


def parser(description: str) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description)
    made.add_argument("--update", action="store_true", help="rewrite this benchmark's section and plots in the docs")
    made.add_argument("--append", action="store_true", help="with --update, add to the section instead")
    made.add_argument("--docs", type=Path, default=DOCS, metavar="FOLDER", help="a copy of the docs to update instead")
    return made


def progress(*cells: object) -> None:
    print(*cells, sep="  ", file=sys.stderr, flush=True)


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    first, *rest = (f"| {' | '.join(map(str, [*x, *[''] * (len(header) - len(x))]))} |" for x in (header, *rows))
    return "\n".join([first, "|" + "---|" * len(header), *rest])


def image(options: argparse.Namespace, figure: Figure, name: str, caption: str) -> str:
    if not options.update:
        return ""
    (options.docs / "images").mkdir(exist_ok=True)
    figure.savefig(options.docs / "images" / f"{name}.png", dpi=100)
    return f"![{caption}](images/{name}.png)"


def each_run(options: argparse.Namespace, name: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Rows too many for a page go to a CSV file. Returns a line that links to it."""
    if not options.update:
        return ""
    (options.docs / "results").mkdir(exist_ok=True)
    with (options.docs / "results" / f"{name}.csv").open(
        "a" if options.append else "w", -1, "utf-8", newline=""
    ) as file:
        csv.writer(file, lineterminator="\n").writerows([*[header] * (not file.tell()), *rows])
    return "" if options.append else f"Every run: [{name}.csv](results/{name}.csv)."


def publish(options: argparse.Namespace, page: str, section: str, *blocks: str) -> None:
    text = "\n\n".join(filter(None, blocks))
    print(text, flush=True)
    if not options.update:
        return
    path, start, end = options.docs / page, f"<!-- {section} -->", f"<!-- /{section} -->"
    before, _, rest = path.read_text("utf-8").partition(start)
    old, found, after = rest.partition(end)
    if not found:
        raise SystemExit(f"{path} has no section marked {start}")
    kept = old.rstrip() if options.append else ""
    path.write_text(f"{before}{start}{kept}\n\n{text}\n\n{end}{after}", "utf-8")
