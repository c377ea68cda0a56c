"""`--fast` beside LAZ, zstd and Cloudini, with every field: CPU time on one thread, as ratios within one run."""

import io
import json
import time
from functools import partial
from pathlib import Path

import laspy
import numpy as np
import pureini
import report
import zstandard
from frames import LOSSLESS_PEERS
from numpy.lib.recfunctions import merge_arrays
from scipy.stats import gmean
from surveys import ONE_THREAD, as_laz, writable_las

import pccodec

PASSES = 5
GRID = 0.001  # Cloudini's step, in metres; its worst error is then half a cell's diagonal
BOUND = GRID * np.sqrt(3) / 2


def timed(call, *arguments, **options):
    began, result = time.process_time(), call(*arguments, **options)
    return result, time.process_time() - began


def round_trip(encode, decode):
    """The bytes, and the seconds each way."""
    data, encoding = timed(encode)
    return len(data), encoding, timed(decode, data)[1]


def in_turn(*jobs):
    """Each job's least figures. The jobs take turns, so that all meet the same load."""
    return np.min([[job() for job in jobs] for _ in range(PASSES)], 0)


def alone(cloud, **options):
    return round_trip(partial(pccodec.encode, cloud, fast=True, **options), pccodec.decode)


def in_a_stream(clouds, **options):
    """The mean of the frames after the key frame."""
    sender, receiver = pccodec.StreamEncoder(fast=True, **options), pccodec.StreamDecoder()
    return np.mean([round_trip(partial(sender.encode, cloud), receiver.decode) for cloud in clouds][1:], 0)


def rows_of(cloud):
    return merge_arrays([*cloud.xyz.T, *cloud.fields.values()])


def with_zstd(rows):
    return round_trip(partial(zstandard.compress, rows.tobytes(), 3), zstandard.decompress)


def with_cloudini(rows):
    fields = [
        pureini.PointField(name, offset, getattr(pureini.FieldType, kind.name.upper()), GRID if place < 3 else None)
        for place, (name, (kind, offset)) in enumerate(rows.dtype.fields.items())
    ]
    lossy, packing = pureini.EncodingOptions.LOSSY, pureini.CompressionOption.ZSTD
    encoder = pureini.PointcloudEncoder(pureini.EncodingInfo(fields, len(rows), 1, rows.itemsize, lossy, packing))
    return round_trip(partial(encoder.encode, rows.tobytes()), pureini.PointcloudDecoder().decode)


def survey(path):
    cloud, las = pccodec.read(path), writable_las(path)
    with_laz = partial(round_trip, partial(as_laz, las), lambda x: laspy.read(io.BytesIO(x), laz_backend=ONE_THREAD))
    ours, laz, bounded = in_turn(partial(alone, cloud), with_laz, partial(alone, cloud, max_error=0.05))
    laz[0] = path.stat().st_size
    return {"Surveys, against LAZ": (ours, laz, len(cloud)), "The same within 5 cm": (bounded, laz, len(cloud))}


def frames(folder, peers):
    clouds = [pccodec.read(path) for path in sorted(folder.iterdir())]
    count, rows = len(clouds[0]), rows_of(clouds[0])
    jobs = [partial(alone, clouds[0]), partial(with_zstd, rows)]
    jobs += [partial(alone, clouds[0], max_error=BOUND), partial(with_cloudini, rows)]
    jobs += [partial(in_a_stream, clouds), partial(in_a_stream, clouds, max_error=BOUND)] * (len(clouds) > 1)
    ours, zstd, bounded, cloudini, *later = in_turn(*jobs)
    zstd[0] = min(peers[name] for name in LOSSLESS_PEERS if name in peers) * count / 8
    found = {
        "A LiDAR frame alone, against zstd": (ours, zstd),
        "A frame within 0.87 mm, against Cloudini": (bounded, cloudini),
    }
    if later:
        found["A stream's later frames, against zstd"] = later[0], zstd
        found["Later frames within 0.87 mm, against Cloudini"] = later[1], cloudini
    return {name: (*pair, count) for name, pair in found.items()}


def row(name, measured):
    ours, peer, points = map(np.array, zip(*measured))
    ratios = zip(gmean(ours / peer), (ours / peer).max(0))
    times = (gmean(1e6 * each[:, 1:] / points[:, None]) for each in (ours, peer))
    return [name, *(f"{mean:.2f} ({most:.2f})" for mean, most in ratios), *(f"{a:.2f} / {b:.2f}" for a, b in times)]


def main():
    parser = report.parser(__doc__)
    parser.add_argument("recorded", type=Path, help="a folder with anchors.json, lidar/ and surveys/")
    parser.add_argument("--small", type=Path, metavar="RUN", help="a folder of a 16-beam sensor's frames")
    options, found = parser.parse_args(), {}
    for name, peers in json.loads((options.recorded / "anchors.json").read_text("utf-8")).items():
        if (kind := name.partition("/")[0]) in ("lidar", "surveys"):
            measured = frames(options.recorded / name, peers) if kind == "lidar" else survey(options.recorded / name)
            report.progress(name, *((ours / peer).round(2) for ours, peer, _ in measured.values()))
            for job, each in measured.items():
                found.setdefault(job, []).append(each)
    header = ["Mean (worst)", "Size", "Encoding", "Decoding", "µs", "The peer's"]
    blocks = [report.table(header, (row(*each) for each in found.items()))]
    if options.small:
        ((_, *seconds),) = in_turn(
            partial(in_a_stream, [pccodec.read(path) for path in sorted(options.small.iterdir())])
        )
        blocks.append(
            "A 16-beam frame in a stream takes {:.1f} ms to encode and {:.1f} to decode.".format(
                *1e3 * np.array(seconds)
            )
        )
    report.publish(options, "benchmarks.md", "fast", *blocks)


if __name__ == "__main__":
    main()
