"""Make the conformance files that hold frames, if they are missing.

PYTHONPATH=. python tests/make_frame_conformance.py
"""

import json
import warnings
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from support import bags, forged_recordings
from support.recording_conformance import FOLDER, outcome
from support.recordings import drive
from support.scanners import depth_image, spinning

import pccodec
from pccodec import PointCloud


def standing(driver, count=3, **options):
    """With an intensity that each frame repeats, but for noise."""
    random, clouds = np.random.default_rng(0), [spinning(driver, columns=96, seed=at, **options) for at in range(count)]
    for cloud in clouds:
        wave = 100 + 80 * np.sin(cloud.fields["t"] * 0.77 + cloud.fields["ring"] * 2.3)
        cloud.fields["intensity"] = (wave + random.integers(0, 3, len(cloud))).astype("u1")
        cloud.fields["label"] = (cloud.xyz[:, 2] > -1).astype("u1")
    return clouds


def recorded(scratch, clouds, **options):
    with pccodec.Recorder(path := scratch / "a.vpc", overwrite=True, **options) as recorder:
        for at, cloud in enumerate(clouds):
            recorder.add(cloud, time=[100.25, -3, None][at % 3], pose=np.eye(2) * (at // 2))
        unclosed = path.read_bytes()
    return path.read_bytes(), unclosed


def valid(scratch):
    """Each name, with a file or the packets of a stream."""
    a, b = drive(2, columns=64), standing("polar", 2, beams=8, by_ring=False)
    changing = [a[0], a[1], a[1], a[0][:0], a[0], b[0], b[1], PointCloud(a[0].xyz[:5])]
    closed, unclosed = recorded(scratch, changing, fast=True)
    yield "recorder", closed
    yield "recorder-unclosed", unclosed[:-9]
    for fast, speed in enumerate(["", "-fast"]):
        firings = standing("polar", by_ring=False, dual=True)
        yield f"recorder-standing{speed}", recorded(scratch, firings, fast=bool(fast))[0]
        depth = [PointCloud(depth_image(seed=seed).reshape(72, 96, 3)) for seed in range(2)]
        yield f"recorder-depth{speed}", recorded(scratch, depth, fast=bool(fast))[0]
    bounded = {"max_error": 0.02, "tolerance": {"intensity": 2}}
    yield "recorder-max-error", recorded(scratch, standing("lookup", blanks="zeros"), **bounded)[0]
    yield "archive-groups", pccodec.encode_archive(drive(5, columns=80), key_every=3)

    mcap = bags.write_mcap(scratch / "a.mcap", bags.traffic(frames=3))
    yield "bag-mcap", pccodec.encode_archive(mcap, key_every=2)
    yield "bag-dropped-field", pccodec.encode(mcap, max_error=0.02, any_order=True, drop=["t"])
    yield "bag-rate", pccodec.encode(bags.write_mcap(scratch / "b.mcap", bags.traffic(frames=1)), 3)
    odd = [("/p", bags.CLOUD, 2**63 + at, data) for at, data in enumerate(chain(*bags.odd_messages()))]
    yield "bag-odd-messages", pccodec.encode(bags.write_mcap(scratch / "c.mcap", odd), fast=True)
    yield "bag-ros1", forged_recordings.small_recording("bag")
    yield "bag-folder", forged_recordings.small_recording("folder")

    sender, noise = pccodec.StreamEncoder(key_every=2), np.random.default_rng(0).integers(1 << 31, size=(5800, 3))
    yield "packet", [sender.encode(cloud, time=at) for at, cloud in enumerate([*a, a[1], noise.astype("i4")])]
    sender = pccodec.StreamEncoder(fast=True)
    yield "packet-message", [sender.encode_message(message[3]) for message in bags.traffic(frames=2)[::3]]


def invalid():
    data = forged_recordings.small_recording()
    first, second, *rest = forged_recordings.segments_of(data)
    yield "cut-short", data[:-30]
    yield "wrong-checksum", data[:60] + bytes([data[60] ^ 1]) + data[61:]
    for name, segments in {
        "no-key-frame": [(second[0]._replace(number=0), second[1]), *rest],
        "frame-missing": [first, *rest],
        "wrong-count-of-points": [(first[0]._replace(amount=7), first[1]), second, *rest],
        "unsupported-segment": [(first[0]._replace(kind=9), b""), first, second, *rest],
    }.items():
        yield name, forged_recordings.with_segments(data, segments)


def main():
    if FOLDER.exists():
        raise SystemExit(f"{FOLDER} exists, and a released version's files never change")
    (FOLDER / "invalid").mkdir(parents=True)
    warnings.simplefilter("ignore", pccodec.FieldsLeftOutWarning)
    with TemporaryDirectory() as scratch, (FOLDER / "expected.jsonl").open("w") as index:
        for name, made in valid(Path(scratch)):
            files = {f"{name}.vpc": made} if type(made) is bytes else {f"{name}-{n}.vpc": x for n, x in enumerate(made)}
            for own, data in files.items():
                (FOLDER / own).write_bytes(data)
            print(json.dumps({"files": list(files), **outcome(list(files))}, separators=(",", ":")), file=index)
    for name, data in invalid():
        (FOLDER / "invalid" / f"{name}.vpc").write_bytes(data)


if __name__ == "__main__":
    main()
