"""Files that refer to a cloud's points by place, as labels and faces do. Reordering the points spoils them."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np

_FEWEST_POINTS = 8  # below this, equal counts are as likely chance
_UNMISTAKABLE_POINTS = 256
_LABELS = re.compile(r"label|seg|panoptic|instance|mask|class|semantic", re.IGNORECASE)
_INDICES = re.compile(r"(?<![a-z])(faces|triangles|tris|edges|indices|p?idx|corres[a-z]*)(?![a-z])", re.IGNORECASE)
_MEDIA = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp", ".pdf", ".mp4", ".zip", ".vpc")
# Formats whose rows cannot be counted, and the fewest bytes that each takes for a point.
_OPAQUE = {".json": 2.0, ".pkl": 1.0, ".pth": 1.0, ".pt": 1.0, ".h5": 0.02, ".mat": 0.02, ".npz": 0.002, ".gz": 0.002}


def find_companions(clouds: Mapping[str, int], others: Mapping[str, str], *, in_doubt: bool) -> dict[str, str]:
    """One such file for each cloud that has any, given the clouds' counts of points and the other files' paths.

    With `in_doubt`, so do those that only might be: it suits a caller to whom a false one costs only bytes.
    """
    clouds = {name: points for name, points in clouds.items() if points >= _FEWEST_POINTS}
    neighbours = Counter((_folder(name), points) for name, points in clouds.items())
    by_key: dict[tuple[str, int], list[str]] = defaultdict(list)
    by_stem: dict[str, list[str]] = defaultdict(list)
    by_folder: dict[str, list[str]] = defaultdict(list)
    for name, points in clouds.items():
        by_stem[_stem(name)].append(name)
        by_folder[_folder(name)].append(name)
        is_alone = neighbours[_folder(name), points] == 1
        for key in {_stem(name), _digits(name), "any", *[_folder(name)] * is_alone} - {""}:
            by_key[key, points].append(name)
    found: dict[str, str] = {}
    for name, path in others.items() if clouds else ():
        owners = _owners(name, Path(path), clouds, by_key, by_stem, in_doubt)
        if _INDICES.search(PurePosixPath(name).name) and not name.lower().endswith(_MEDIA):
            namesakes = [cloud for stem in _stems(name) for cloud in by_stem.get(stem, ())]
            beside = by_folder.get(_folder(name), [])
            owners = [*owners, *(namesakes or (beside if in_doubt or len(beside) == 1 else ()))]
        for cloud in owners:
            found.setdefault(cloud, name)
    # Two clouds of one size, alone in a folder, may match row for row, as those of scene flow do.
    pairs = (names for names in by_folder.values() if in_doubt and len(names) == 2)
    twins = (
        names for names in pairs if clouds[names[0]] == clouds[names[1]] and clouds[names[0]] >= _UNMISTAKABLE_POINTS
    )
    return {name: other for names in twins for name, other in (names, names[::-1])} | found


def _owners(
    name: str,
    path: Path,
    clouds: Mapping[str, int],
    by_key: dict[tuple[str, int], list[str]],
    by_stem: Mapping[str, list[str]],
    in_doubt: bool,
) -> list[str]:
    stems, suffix = _stems(name), path.suffix.lower()
    if suffix in _MEDIA:
        return []
    if suffix in _OPAQUE:
        namesakes = (cloud for key in stems for cloud in by_stem.get(key, ()) if in_doubt or _LABELS.search(name))
        return [cloud for cloud in namesakes if path.stat().st_size >= _OPAQUE[suffix] * clouds[cloud]]
    counts = list(_row_counts(path))
    owners = [x for key in {*stems, _digits(name), _folder(name)} for n in counts for x in by_key.get((key, n), ())]
    if not owners and _LABELS.search(name):  # nuScenes names a frame's labels after something else
        owners = [x for n in counts if n >= _UNMISTAKABLE_POINTS for x in by_key.pop(("any", n), ())]
    return owners


def _stem(name: str) -> str:
    return PurePosixPath(name).name.partition(".")[0]


def _stems(name: str) -> list[str]:
    """scan_labels goes with scan."""
    stem = _stem(name)
    return [stem, *(stem[: gap.start()] for gap in re.finditer("[-_ ]", stem))]


def _digits(name: str) -> str:
    return "/".join(re.findall(r"\d+", _stem(name)))


def _folder(name: str) -> str:
    return f"{PurePosixPath(name).parent}/"


def _row_counts(path: Path) -> Iterator[int]:
    """How many values or rows the file may be taken to hold."""
    with path.open("rb") as file:
        start = file.read(1 << 12)
        if start.startswith(np.lib.format.MAGIC_PREFIX) and (shape := re.search(rb"'shape': \(([^)]*)", start)):
            lengths = [int(length) for length in re.findall(rb"\d{1,18}", shape[1])]
            yield from {*lengths, math.prod(lengths[:2])}
        elif re.search(rb"[\x00-\x08\x0e-\x1f]", start):
            size = path.stat().st_size
            yield from (size // width for width in (1, 2, 4, 8, 12, 16) if not size % width)
        else:
            lines = start.count(b"\n") + sum(piece.count(b"\n") for piece in iter(partial(file.read, 1 << 20), b""))
            yield from (lines - 1, lines, lines + 1)  # with a heading, or no end to the last line
