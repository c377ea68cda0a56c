"""Time and peak memory of the command line on very large generated surveys."""

import tempfile
from pathlib import Path

import generated
import numpy as np
import report
import timing
from round_trips import check_budget

import pccodec
from pccodec.io import open_cloud

BPP, PREVIEW_BPP, MAX_ERROR, BOX_SIDE = 1, 0.05, 0.02, 50  # lengths in metres
REQUESTS = {"bpp": ["--bpp", BPP], "max-error": ["--max-error", MAX_ERROR], "lossless": ["--lossless"]}


def central_box(count: int) -> str:
    centre = np.add(generated.SURVEY_ORIGIN, np.array([1, 1, 0]) * count**0.5 * generated.SURVEY_SPACING / 2)
    reach = np.array([BOX_SIDE / 2, BOX_SIDE / 2, 1000])
    return ",".join(map(str, [*(centre - reach), *(centre + reach)]))


def measure(source: Path, count: int, request: str, more: list[str]) -> list[str]:
    coded, decoded = source.with_suffix(".vpc"), source.with_stem("decoded")

    def decode(*selection: object) -> timing.Cost:
        return timing.of_command("decode", coded, "-fo", decoded, *selection)

    arguments = [*REQUESTS[request], *more]
    costs = [timing.of_command("encode", source, "-fo", coded, *arguments), decode()]
    if (returned := open_cloud(decoded).count) != count:
        raise SystemExit(f"{request}: {returned:,} points came back of {count:,}")
    if request == "bpp":
        check_budget(f"{count:,} points", coded.stat().st_size, count, BPP)
    parts = [decode("--box", central_box(count)), decode("--bpp", PREVIEW_BPP)]
    row = [f"{count:,}", f"`{' '.join(map(str, arguments))}`", f"{pccodec.info(coded)['bpp']:.2f}"]
    row += [*timing.cells(costs), timing.times(cost.seconds * 1e6 / count for cost in costs), *timing.cells(parts)]
    report.progress(*row)
    return row


def main() -> None:
    parser = report.parser(__doc__)
    parser.add_argument("--sizes", nargs="+", type=generated.size, default=(10**6, 10**7, 10**8), help="such as 10M")
    parser.add_argument("--requests", nargs="+", choices=REQUESTS, default=REQUESTS, help="only these rate options")
    parser.add_argument("--format", choices=("ply", "laz"), default="ply", help="of the input and the output")
    parser.add_argument("--geometry-only", action="store_true", help="leave out colour and intensity")
    parser.add_argument("--any-order", action="store_true", help="let points be reordered")
    options, rows = parser.parse_args(), []
    more = ["--geometry-only"] * options.geometry_only + ["--any-order"] * options.any_order
    for count in options.sizes:
        with tempfile.TemporaryDirectory() as scratch:
            source = Path(scratch, f"survey.{options.format}")
            generated.write(source, "survey", count)
            rows += [measure(source, count, request, more) for request in options.requests]
    header = [f"Points ({options.format.upper()})", "Options", "bpp", "Encode / decode (s)", "Peak (MB)"]
    header += ["Seconds a million points", "Box / preview (s)", "Peak (MB)"]
    report.publish(options, "benchmarks.md", "scale", report.table(header, rows))


if __name__ == "__main__":
    main()
