"""What a stream gains over its frames alone, and how long a frame takes each way on one core.

    python benchmarks/streams.py RUNS [--max-error E]

RUNS holds a folder of consecutive frames for each run. Times are CPU milliseconds, the best of three passes, for
the key frame and then the mean of those that follow it. The gain is also that of the frames that follow.
"""

import argparse
import time
from pathlib import Path

import numpy as np

import pccodec


def timed(function, items):
    results, seconds = [], []
    for item in items:
        began = time.process_time()
        results.append(function(item))
        seconds.append(time.process_time() - began)
    return results, seconds


def check(decoded, cloud, max_error):
    assert all(decoded.fields[name].tobytes() == values.tobytes() for name, values in cloud.fields.items())
    if max_error:
        assert np.nanmax(np.linalg.norm(decoded.xyz.astype(float) - cloud.xyz, axis=1)) <= max_error
    else:
        assert decoded.xyz.tobytes() == cloud.xyz.tobytes()


def measure(clouds, max_error, fast):
    passes = []
    for _ in range(3):
        packets, encoding = timed(pccodec.StreamEncoder(max_error=max_error, fast=fast).encode, clouds)
        decoded, decoding = timed(pccodec.StreamDecoder().decode, packets)
        passes.append([encoding, decoding])
    for pair in zip(decoded, clouds):
        check(*pair, max_error)
    sizes = np.array(list(map(len, packets)))
    alone = np.array([len(pccodec.encode(cloud, max_error=max_error, fast=fast)) for cloud in clouds])
    times = [f"{way[0]:.0f} / {way[1:].mean():.0f}" for way in 1000 * np.min(passes, 0)]
    gains = [f"{100 * (1 - sizes[part].sum() / alone[part].sum()):.1f}%" for part in (slice(1, None), slice(None))]
    return [f"{8 * sizes.sum() / sum(map(len, clouds)):.2f}", *gains, *times]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path)
    parser.add_argument("--max-error", type=float)
    parser.add_argument("--only", default="*", help="a pattern for the runs' names")
    options = parser.parse_args()
    print(
        "| Run | Frames | Points | Fast | bpp | Gain | With the key frame | Encode ms | Decode ms |\n"
        + "|---" * 9
        + "|"
    )
    for run in sorted(options.runs.glob(options.only)):
        clouds = [pccodec.read(path) for path in sorted(run.iterdir())[:10]]
        for fast in (False, True) if len(clouds) > 1 else ():
            figures = measure(clouds, options.max_error, fast)
            print("", run.name, len(clouds), f"{len(clouds[0]):,}", "yes" * fast, *figures, "", sep=" | ", flush=True)


if __name__ == "__main__":
    main()
