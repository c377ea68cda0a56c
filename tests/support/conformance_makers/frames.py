"""Files that hold frames: recordings, bags, packets and groups in archives."""

from itertools import chain

import numpy as np
from support import bags, forged_recordings
from support.conformance_makers.columns import along_a_path
from support.conformance_makers.gridded import shaded
from support.recordings import drive
from support.scanners import depth_image, driving, spinning
from support.surveys import survey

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
    changing = [a[0], a[1], a[0], a[0], a[0][:0], a[0], b[0], b[1], PointCloud(a[0].xyz[:5])]
    closed, unclosed = recorded(scratch, changing, fast=True)
    yield "recorder", closed
    yield "recorder-unclosed", unclosed[:-9]
    yield "recorder-unclosed-zeros", recorded(scratch, a, fast=True)[1] + bytes(64)
    for fast, speed in enumerate(["", "-fast"]):
        firings = standing("polar", by_ring=False, dual=True)
        yield f"recorder-standing{speed}", recorded(scratch, firings, fast=bool(fast))[0]
        depth = [PointCloud(depth_image(width=40, height=30, seed=seed).reshape(30, 40, 3)) for seed in range(2)]
        yield f"recorder-depth{speed}", recorded(scratch, depth, fast=bool(fast))[0]
    yield "recorder-moving", recorded(scratch, [shaded(driving(at, 16, 256)) for at in (0, 0.4)])[0]
    images = [depth_image(width=36, height=28, blanks=None, seed=seed) for seed in range(3)]
    images[2] = np.ascontiguousarray(depth_image(width=36, height=30, blanks=None) * np.float32(1.7))
    yield "recorder-depth-packed", recorded(scratch, list(map(shaded, images)), fast=True)[0]
    yield "recorder-surveys", recorded(scratch, [survey(150, seed=seed) for seed in range(2)])[0]
    walks = np.random.default_rng(0).integers(-9, 9, (2, 70, 34)).cumsum(1).astype("i2")
    yield "recorder-many-columns", recorded(scratch, [along_a_path(features=x) for x in walks], fast=True)[0]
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

    for storage, compression in (("MCAP", "FILE"), ("SQLITE3", "MESSAGE")):
        folder = bags.write_ros2(scratch / storage, forged_recordings.small_traffic(), storage, compression)
        yield f"bag-folder-zstd-{compression.lower()}", pccodec.encode(folder, fast=True)

    sender, noise = pccodec.StreamEncoder(key_every=2), np.random.default_rng(0).integers(1 << 31, size=(5800, 3))
    yield "packet", [sender.encode(cloud, time=at) for at, cloud in enumerate([*a, a[1], noise.astype("i4")])]
    sender = pccodec.StreamEncoder(fast=True)
    yield "packet-message", [sender.encode_message(message[3]) for message in bags.traffic(frames=2)[::3]]
