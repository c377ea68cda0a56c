"""Gaussian splats: bytes against SPZ's at equal rendered PSNR, and times."""

import gzip
import time
from pathlib import Path

import numpy as np
import report
from round_trips import at_rate
from scipy.special import expit, logit
from splat_renderer import cameras_around, columns, psnr, render

import pccodec
from pccodec import PointCloud

VIEWS = {"whole": (8, 2.0, 400), "close": (8, 0.8, 400), "small": (8, 3.0, 128)}  # count, distance and pixels
SHARES = (0.2, 0.3, 0.45, 0.65, 1.0)  # of SPZ's bytes


def through_spz(cloud: PointCloud) -> tuple[int, PointCloud]:
    """The size and the splats of an SPZ file of version 2, quantised as Niantic's library does by default."""

    def as_bytes(values: np.ndarray) -> np.ndarray:
        return np.floor(values + 0.5).clip(0, 255)

    rotation, rest = columns(cloud, "rot_"), columns(cloud, "f_rest_").reshape(len(cloud), 3, -1)
    rotation *= np.where(rotation[:, :1] < 0, -1, 1) / np.linalg.norm(rotation, axis=1, keepdims=True)
    fixed = np.rint(cloud.xyz * 4096).astype("<i4")
    alpha, colour = as_bytes(expit(cloud.fields["opacity"]) * 255), as_bytes(columns(cloud, "f_dc_") * 38.25 + 127.5)
    scales, turn = as_bytes((columns(cloud, "scale_") + 10) * 16), as_bytes(rotation[:, 1:] * 127.5 + 127.5)
    bucket = np.where(np.arange(rest.shape[2]) < 3, 8, 16)
    rest = ((np.floor(rest * 128 + 128.5) + bucket // 2) // bucket * bucket).clip(0, 255)
    tables = fixed.view(np.uint8).reshape(-1, 4)[:, :3], alpha, colour, scales, turn, rest.transpose(0, 2, 1)
    size = len(gzip.compress(bytes(16) + b"".join(table.astype(np.uint8).tobytes() for table in tables), 6))

    turn = turn / 127.5 - 1
    decoded = {
        "f_dc_": (colour - 127.5) / 38.25,
        "f_rest_": (rest.reshape(len(cloud), -1) - 128) / 128,
        "scale_": scales / 16 - 10,
        "rot_": np.c_[np.sqrt(np.maximum(1 - (turn * turn).sum(1), 0)), turn],
    }
    fields = {f"{prefix}{index}": column for prefix, table in decoded.items() for index, column in enumerate(table.T)}
    return size, PointCloud(fixed / 4096, fields | {"opacity": logit(alpha / 255)})


def measure(path: Path) -> list[str]:
    """The row of the kind of view that saves least."""
    cloud = pccodec.read(path)
    size, theirs = through_spz(cloud)
    files = [at_rate(path.stem, cloud, 8 * share * size / len(cloud)) for share in SHARES]
    rows = []
    for view, (count, distance, pixels) in VIEWS.items():
        cameras = cameras_around(cloud.xyz, count, distance)
        clouds = cloud, theirs, *(decoded for _, decoded in files)
        true, *others = ([render(each, camera, pixels) for camera in cameras] for each in clouds)
        target, *ours = (psnr(true, pictures) for pictures in others)
        report.progress(path.stem, view, *(f"{value:.1f}" for value in ours))
        level = np.exp(np.interp(target, ours, np.log([len(data) for data, _ in files]), right=np.nan))
        sizes = f"{size / len(cloud):.1f}", f"{'≤ ' * int(target < ours[0])}{level / len(cloud):.1f}"
        row = [path.stem, view, f"{target:.1f}", *sizes, f"{1 - level / size:.0%}", f"{ours[-1]:.1f}"]
        rows.append((np.nan_to_num(level, nan=np.inf), row))  # NaN: no rate reached SPZ's pictures
    return max(rows)[1]


def timed(path: Path, count: int) -> str:
    """On copies of a scene side by side."""
    cloud = pccodec.read(path)
    copies, span = -(-count // len(cloud)), np.ptp(np.quantile(cloud.xyz, [0.01, 0.99], axis=0))
    places = np.c_[(*np.divmod(np.arange(copies), int(copies**0.5)), np.zeros(copies))].astype(np.float32) * span
    xyz = (cloud.xyz + places[:, None]).reshape(-1, 3)[:count].astype(np.float32)
    large = PointCloud(xyz, {name: np.resize(values, count) for name, values in cloud.fields.items()})
    start = time.process_time()
    data = pccodec.encode(large, 100)
    middle = time.process_time()
    pccodec.decode(data)
    seconds = f"{middle - start:.1f} CPU seconds to encode at 100 bpp, and {time.process_time() - middle:.1f} to decode"
    return f"{count:,} splats (copies of {path.stem}) take {seconds}."


def main() -> None:
    parser = report.parser(__doc__)
    parser.add_argument("scenes", type=Path, metavar="SPLATS", help="a folder of PLY files")
    parser.add_argument("--timed", type=int, default=1_000_000, metavar="COUNT", help="splats to time; 0 for none")
    options = parser.parse_args()
    paths = sorted(options.scenes.glob("*.ply"))
    header = ["Scene", "Views", "SPZ's PSNR (dB)", "SPZ, bytes a splat", "pccodec", "Saved", "PSNR at SPZ's size (dB)"]
    table = report.table(header, map(measure, paths))
    report.publish(options, "benchmarks.md", "splats", table, timed(paths[-1], options.timed) if options.timed else "")


if __name__ == "__main__":
    main()
