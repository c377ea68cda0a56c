"""Streams and bags against Zstandard: sizes, what a frame gains from those before it, and times on one core."""

import tempfile
import time
from pathlib import Path

import numpy as np
import report
import zstandard

import pccodec
from pccodec.collection.bags.encoding import bag_records
from pccodec.collection.bags.records import Message

ZSTD_LEVEL, MAX_ERROR, PASSES = 9, 0.01, 3


def timed(function, items):
    results, seconds = [], []
    for item in items:
        began = time.process_time()
        results.append(function(item))
        seconds.append(time.process_time() - began)
    return results, seconds


def rows_of(cloud):
    return np.rec.fromarrays([*cloud.xyz.T, *cloud.fields.values()]).tobytes()


def stream(clouds, fast):
    """Bits a point, the gain of the frames after the first, and the milliseconds of the first and of those."""
    passes = []
    for _ in range(PASSES):
        packets, encoding = timed(pccodec.StreamEncoder(fast=fast).encode, clouds)
        decoded, decoding = timed(pccodec.StreamDecoder().decode, packets)
        passes.append([encoding, decoding])
    if list(map(rows_of, decoded)) != list(map(rows_of, clouds)):
        raise SystemExit("a stream was not lossless")
    alone = sum(len(pccodec.encode(cloud, fast=fast)) for cloud in clouds[1:])
    encoding, decoding = 1000 * np.min(passes, 0)
    return [
        f"{8 * sum(map(len, packets)) / sum(map(len, clouds)):.1f}",
        f"{1 - sum(map(len, packets[1:])) / alone:.1%}",
        f"{encoding[0]:.0f}, {encoding[1:].mean():.0f} / {decoding[1:].mean():.0f}",
    ]


def run_row(folder):
    clouds = [pccodec.read(path) for path in sorted(folder.iterdir())[:10]]
    zstd = 8 * sum(len(zstandard.compress(rows_of(x), ZSTD_LEVEL)) for x in clouds) / sum(map(len, clouds))
    return [
        folder.name,
        f"{len(clouds)} x {len(clouds[0]):,}",
        f"{zstd:.1f}",
        *stream(clouds, False),
        *stream(clouds, True),
    ]


def bag_row(path):
    """Zstandard gets all the messages at once and a window that spans them, which favours it over a bag's chunks."""
    messages = b"".join(record.data for record in bag_records(path) if isinstance(record, Message))
    window = zstandard.ZstdCompressionParameters.from_level(ZSTD_LEVEL, window_log=27, enable_ldm=True)
    zstd = len(zstandard.ZstdCompressor(compression_params=window).compress(messages))
    pccodec.verify(pccodec.encode(path), against=path)  # which also loads the compiled code
    (data,), (encoding,) = timed(pccodec.encode, [path])
    with tempfile.TemporaryDirectory() as folder:
        _, (decoding,) = timed(pccodec.Archive(data).restore, [Path(folder, path.name)])
    others = [len(pccodec.encode(path, **options)) for options in ({"fast": True}, {"max_error": MAX_ERROR})]
    sizes = [f"{size / 1000:,.0f}" for size in (len(messages), zstd, len(data), *others)]
    return [path.name, *sizes, f"{encoding:.2f} / {decoding:.2f}"]


def main():
    parser = report.parser(__doc__)
    parser.add_argument("runs", type=Path, nargs="+", help="folders of a sensor's consecutive frames")
    parser.add_argument("--bags", type=Path, nargs="*", default=[])
    options = parser.parse_args()
    each_mode = ["bpp", "Gain", "ms"]
    runs = report.table(
        ["Run", "Frames x points", "zstd, bpp", *each_mode, *(f"Fast: {name}" for name in each_mode)],
        (run_row(folder) for folder in options.runs if len(list(folder.iterdir())) > 1),
    )
    bags = report.table(
        ["Bag", "Messages, kB", "zstd", "Lossless", "Fast", f"Within {MAX_ERROR} m", "Lossless, s each way"],
        map(bag_row, options.bags),
    )
    report.publish(options, "benchmarks.md", "recordings", runs, bags if options.bags else "")


if __name__ == "__main__":
    main()
