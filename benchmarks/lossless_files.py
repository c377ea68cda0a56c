"""Whole files, lossless and with every field, against LAZ and xz -9."""

import lzma

import anchors
import report
from anchors import Scan
from round_trips import exactly


def measure(scan: Scan, check: bool) -> list[str]:
    sizes = [len(exactly(scan.name, scan.cloud, any_order=any_order, check=check)) for any_order in (False, True)]
    peers = [len(lzma.compress(scan.path.read_bytes(), preset=9))]
    peers += [run["bytes"] for run in scan.runs("laz") if run["fields"] != "xyz"]
    row = [scan.name, *(f"{scan.bpp(size):.2f}" for size in (*sizes, *peers))]
    report.progress(*row)
    return row


def main() -> None:
    parser = anchors.parser(__doc__)
    parser.add_argument("--no-check", action="store_true", help="do not decode the files")
    options = parser.parse_args()
    header = ["bpp", "Order kept", "Any order", "xz -9", "LAZ"]
    rows = [measure(scan, check=not options.no_check) for scan in anchors.chosen(options)]
    report.publish(options, "benchmarks.md", "lossless-files", report.table(header, rows))


if __name__ == "__main__":
    main()
