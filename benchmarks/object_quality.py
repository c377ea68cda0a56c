"""The paper's Table II: Chamfer distance, earth mover's distance and F-score, by category and rate."""

import time

import numpy as np
import objects
import report
from objects import Objects
from round_trips import matched
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from pccodec.verification.metrics import F_SCORE_RADII

PAPER = objects.PUBLISHED["table_2"]
RATES = PAPER["bpp"]
MEASURES = {"chamfer": ("CD x 100", 3), "emd": ("EMD x 100", 2), "f_score": ("F-score", 3)}  # title and decimals


def earth_movers(one: np.ndarray, other: np.ndarray) -> float:
    """The least mean distance over all pairings. Training's version only approximates it."""
    distances = cdist(one, other)
    return distances[linear_sum_assignment(distances)].mean()


def measure(originals: Objects, bpp: float, emd_per_category: int) -> np.ndarray:
    """A row of `MEASURES` for each category."""
    rows, with_emd = [], originals.firsts(emd_per_category)
    for index, pair in enumerate(zip(originals.points, originals.through_files(bpp)[1])):
        matching, emd = matched(*pair), earth_movers(*pair) if index in with_emd else np.nan
        rows.append((100 * sum(matching.point_to_point()), 100 * emd, matching.f_score(F_SCORE_RADII)))
    return originals.by_category(np.array(rows))


def tabulate(mixed: Objects, airplanes: Objects, emd_per_category: int) -> list[str]:
    ours, (ours_airplanes,) = (
        np.stack([measure(each, bpp, emd_per_category) for bpp in RATES], -1) for each in (mixed, airplanes)
    )
    published = {name: np.array([row[key] for key in MEASURES]) for name, row in PAPER["rows"].items()}
    lines = [
        (name, np.sum(mixed.labels == name), values, published[name]) for name, values in zip(mixed.categories, ours)
    ]
    same_categories = np.mean([line[-1] for line in lines], 0)
    lines += [
        (f"**Mean of these {len(lines)}**", len(mixed.labels), ours.mean(0), same_categories),
        ("`airplanes`", len(airplanes.labels), ours_airplanes, published["Airplane"]),
    ]
    tables = []
    for index, (key, (title, decimals)) in enumerate(MEASURES.items()):
        rows = [
            [name, count, *(f"{a:.{decimals}f} ({b:.{decimals}f})" for a, b in zip(values[index], theirs[index]))]
            for name, count, values, theirs in lines
        ]
        rows.append(
            ["The paper's mean of all its categories", "", *(f"({b:.{decimals}f})" for b in published["Mean"][index])]
        )
        if key == "emd":
            tables.append(f"EMD is measured on at most the first {emd_per_category} objects of each category.")
        tables.append(report.table([f"{title} (the paper's)", "Objects", *map(mixed.rate_name, RATES)], rows))
    return tables


def with_best(mixed: Objects, bpp: float) -> str:
    rows = []
    for name, best in (("Default", False), ("`--best`", True)):
        began, decoded = time.process_time(), mixed.through_files(bpp, best)[1]
        seconds = (time.process_time() - began) / len(decoded)
        chamfer = mixed.by_category(np.array([sum(matched(*x).point_to_point()) for x in zip(mixed.points, decoded)]))
        rows.append([name, f"{100 * chamfer.mean():.4f}", f"{seconds:.2f}"])
    return report.table([f"At {bpp:g} bpp", "Mean CD x 100", "CPU seconds an object"], rows)


def main() -> None:
    parser = objects.parser(__doc__)
    parser.add_argument("--emd-per-category", type=int, default=3, metavar="N", help="an EMD takes about a second")
    parser.add_argument("--best", action="store_true", help="measure only what it gains, at the middle rate")
    options = parser.parse_args()
    mixed = Objects.load(options.data / "mixed.npz", options.per_category)
    if options.best:
        report.publish(options, "paper.md", "objects-best", with_best(mixed, RATES[1]))
        return
    airplanes = Objects.load(options.data / "airplanes.npz", len(mixed.labels))  # one alone would fit no archive
    report.publish(options, "paper.md", "object-quality", *tabulate(mixed, airplanes, options.emd_per_category))


if __name__ == "__main__":
    main()
