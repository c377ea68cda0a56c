"""The paper's Table I: time per object, coded in batches of 1, 16 and 32."""

from functools import partial

import numpy as np
import objects
import report
import timing
from objects import Objects

import pccodec

TIMED_OBJECTS = 32


def milliseconds(clouds: np.ndarray, batch: int, bpp: float, device: str) -> tuple[float, float]:
    """Per cloud, to encode and to decode. Both calls return host memory, so a GPU's work is over when they do."""
    batches, files = [list(clouds[start : start + batch]) for start in range(0, len(clouds), batch)], []
    encode, decode = partial(pccodec.encode_batch, bpp=bpp, device=device), partial(pccodec.decode_batch, device=device)
    encoding = timing.seconds_of(lambda: files.extend(map(encode, batches)))
    decoding = timing.seconds_of(lambda: [*map(decode, files)])
    return 1000 * encoding / len(clouds), 1000 * decoding / len(clouds)


def main() -> None:
    parser = objects.parser(__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--rates", nargs="+", type=float, default=(0.1, 0.35))
    parser.add_argument("--repeats", type=int, default=3)
    options, rows = parser.parse_args(), []
    clouds = Objects.load(options.data / "mixed.npz", options.per_category).points
    clouds = clouds[np.linspace(0, len(clouds) - 1, TIMED_OBJECTS).astype(int)]
    for bpp in options.rates:
        milliseconds(clouds[:2], 2, bpp, options.device)  # loads the networks
    for batch, paper in objects.PUBLISHED["table_1"].items():
        row = [batch]
        for bpp in options.rates:
            runs = [milliseconds(clouds, int(batch), bpp, options.device) for _ in range(options.repeats)]
            row.append("{:.1f} / {:.1f}".format(*np.median(runs, 0)))
        rows.append([*row, f"{paper['encode_ms']} / {paper['decode_ms']}"])
    header = [
        f"Batch (median of {options.repeats})",
        *(f"{options.device.upper()}, {bpp:g} bpp" for bpp in options.rates),
        "The paper, on its GPU",
    ]
    report.publish(options, "paper.md", f"batch-times-{options.device}", report.table(header, rows))


if __name__ == "__main__":
    main()
