"""Labelled sets of small objects, and their trip through real files."""

import argparse
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import report
from round_trips import at_rate, check_budget

import pccodec

PUBLISHED = json.loads(Path(__file__).with_name("published.json").read_text())
LEAST_FILE_BYTES = 24  # below this a file of its own would be mostly header, so the set shares one


class Objects(NamedTuple):
    points: np.ndarray  # float32 [objects, points, 3]
    labels: np.ndarray

    @classmethod
    def load(cls, path: Path, per_category: int | None = None) -> "Objects":
        pack = np.load(path)
        whole = cls(pack["points"].astype(np.float32), pack["label"])
        return cls(*(values[whole.firsts(per_category)] for values in whole))

    def firsts(self, per_category: int | None) -> np.ndarray:
        """The indices of each category's first objects."""
        return np.sort(np.concatenate([np.flatnonzero(self.labels == name)[:per_category] for name in self.categories]))

    @property
    def categories(self) -> np.ndarray:
        return np.unique(self.labels)

    def by_category(self, values: np.ndarray) -> np.ndarray:
        """Each category's mean of per-object values. NaN marks those that were not measured."""
        return np.array([np.nanmean(values[self.labels == name], 0) for name in self.categories])

    def needs_archive(self, bpp: float) -> bool:
        return bpp * self.points.shape[1] / 8 < LEAST_FILE_BYTES

    def rate_name(self, bpp: float) -> str:
        return f"{bpp:g} bpp" + " (archive)" * self.needs_archive(bpp)

    def through_files(self, bpp: float, best: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Each object's real bpp, and its decoded points."""
        count, points, _ = self.points.shape
        report.progress(f"{count} objects at {self.rate_name(bpp)}")
        if self.needs_archive(bpp):
            size, decoded = through_archive(self.points, bpp, best)
            sizes = [size / count] * count
        else:
            files, decoded = zip(*(at_rate(f"object {i}", xyz, bpp, best=best) for i, xyz in enumerate(self.points)))
            sizes = [len(data) for data in files]
        return 8 * np.array(sizes) / points, np.stack([cloud.xyz for cloud in decoded])


def through_archive(clouds: np.ndarray, bpp: float, best: bool = False) -> tuple[int, list[pccodec.PointCloud]]:
    data = pccodec.encode_archive(list(clouds), bpp=bpp, best=best)
    check_budget("the archive", len(data), clouds.shape[0] * clouds.shape[1], bpp)
    return len(data), list(pccodec.Archive(data))


def parser(description: str, per_category: int | None = None) -> argparse.ArgumentParser:
    made = report.parser(description)
    made.add_argument("data", type=Path, help="a folder of .npz files with `points` and `label`")
    made.add_argument("--per-category", type=int, default=per_category, metavar="N", help="only each one's first N")
    return made
