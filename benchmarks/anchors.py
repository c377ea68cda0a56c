"""A folder of scans, and other codecs' recorded results on them."""

import argparse
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import report

import pccodec

Run = dict[str, Any]


@dataclass(frozen=True)
class Scan:
    path: Path
    peers: dict[str, Any]

    @property
    def name(self) -> str:
        return self.path.stem

    @cached_property
    def cloud(self) -> pccodec.PointCloud:
        return pccodec.read(self.path)

    def bpp(self, size: int) -> float:
        return 8 * size / len(self.cloud)

    def runs(self, *peers: str) -> list[Run]:
        return [run for peer in peers for run in self.peers.get(peer, [])]

    def lossy_curve(self, *peers: str) -> np.ndarray:
        """Rows of bpp and D1 PSNR, by rising rate."""
        return np.array(sorted((run["bpp"], run["d1"]) for run in self.runs(*peers) if run["d1"])).reshape(-1, 2)

    def exact_run(self, peer: str) -> Run | None:
        return next((run for run in self.runs(peer) if not run["d1"]), None)

    def cells(self, step: float) -> tuple[np.ndarray, np.ndarray]:
        """The distinct cells that G-PCC was given, and the one in which each point lies."""
        xyz = self.cloud.xyz.astype(np.float64)
        cells = np.floor((xyz - xyz.min(0)) / step).astype(np.int32)
        keys = np.ravel_multi_index(tuple(cells.T), cells.max(0) + 1)
        _, firsts, homes = np.unique(keys, return_index=True, return_inverse=True)
        return cells[firsts], homes


def load(folder: Path) -> dict[str, Scan]:
    anchors = json.loads((folder / "anchors.json").read_text())
    return {name: Scan(folder / f"{name}.ply", anchors[name]) for name in sorted(anchors)}


def parser(description: str) -> argparse.ArgumentParser:
    made = report.parser(description)
    made.add_argument("data", type=Path, help="a folder with anchors.json and CLOUD.ply files")
    made.add_argument("--clouds", nargs="+", metavar="CLOUD", help="only these")
    return made


def chosen(options: argparse.Namespace) -> list[Scan]:
    scans = load(options.data)
    if unknown := set(options.clouds or ()) - set(scans):
        raise SystemExit(f"anchors.json has no {', '.join(sorted(unknown))}; it has {', '.join(scans)}")
    return [scans[name] for name in options.clouds or scans]
