"""How far decoded fields are from the original ones."""

import math

import numpy as np

from pccodec.codecs.fields.groups import Fields, Group, Kind, find_groups
from pccodec.codecs.fields.scaling import LUMA, unit_length
from pccodec.encoder.fields.nearest import match
from pccodec.encoder.fields.roles import holds_labels

Errors = dict[str, float | None]


def field_errors(
    original_xyz: np.ndarray,
    original_fields: Fields,
    decoded_xyz: np.ndarray,
    decoded_fields: Fields,
    neighbours: tuple[np.ndarray, np.ndarray] | None = None,
) -> dict[str, object]:
    """`{"y_psnr": dB, "fields": {name: {measure: value}}}`, each in the worse direction between nearest neighbours.

    `y_psnr` is absent without colour, and None where luma is exact. The measures are `rmse`, `wrong` (the share
    of wrong labels), `degrees` (the mean angle between normals) and `wrong_finite` (the share that is finite on
    one side only, if any). Fields that only one cloud has are left out. `neighbours` saves the search: the
    nearest decoded point to each original one, then the nearest original point to each decoded one.
    """
    shared = {
        name: values
        for name, values in original_fields.items()
        if name in decoded_fields and _comparable(values, decoded_fields[name])
    }
    errors: dict[str, Errors] = {}
    report: dict[str, object] = {"fields": errors}
    if not (shared and len(original_xyz) and len(decoded_xyz)):
        return report
    forward, backward = neighbours or (match(original_xyz, decoded_xyz), match(decoded_xyz, original_xyz))
    for group in find_groups(shared):
        original, decoded = group.gather(shared), gather_like(group, decoded_fields)
        pairs = [(original, decoded.take(forward, 0)), (original.take(backward, 0), decoded)]
        labels = holds_labels(group, original)
        one_way, other_way = (_measure(group, labels, *pair) for pair in pairs)
        for name, first, second in zip(group.names, one_way, other_way):
            errors[name] = {key: _plain(max(first.get(key, 0), second.get(key, 0))) for key in first | second}
        if group.is_colour and "y_psnr" not in report:
            error = max(_rms(_differences(*pair)[:, :3] @ LUMA) for pair in pairs)
            report["y_psnr"] = (
                _plain(20 * (math.log10(white_level(group, original)) - math.log10(error))) if error else None
            )
    return report


def _comparable(original: np.ndarray, decoded: np.ndarray) -> bool:
    numeric = {values.dtype.kind in "biuf" for values in (original, decoded)}
    return original.shape[1:] == decoded.shape[1:] and len(numeric) == 1


def gather_like(group: Group, fields: Fields) -> np.ndarray:
    """Another tool may have changed the type, and a cast to the original's would hide or add errors."""
    if group.kind is not Kind.PACKED_COLOUR:
        return group._replace(dtype=np.result_type(*(fields[name] for name in group.names))).gather(fields)
    packed = fields[group.names[0]]
    return group.gather({group.names[0]: packed if packed.itemsize == 4 else packed.astype(np.uint32)})


def _measure(group: Group, labels: bool, original: np.ndarray, decoded: np.ndarray) -> list[dict[str, float]]:
    """The measures of each field in the group."""
    if labels:
        both_nan = (original != original) & (decoded != decoded)
        return [{"wrong": float(((original != decoded) & ~both_nan).any(1).mean())}]
    common = {}
    if mismatched := float((np.isfinite(original) != np.isfinite(decoded)).any(1).mean()):
        common["wrong_finite"] = mismatched
    if group.kind is Kind.NORMAL:
        common["degrees"] = _mean_degrees(original, decoded)
    differences = _differences(original, decoded)
    return [{"rmse": _rms(part)} | common for part in np.split(differences, len(group.names), 1)]


def _mean_degrees(original: np.ndarray, decoded: np.ndarray) -> float:
    """Between vectors of any length."""
    usable = (np.isfinite(original) & np.isfinite(decoded)).all(1) & (original != 0).any(1)
    first, second = (unit_length(rows[usable].astype(np.float64)) for rows in (original, decoded))
    angles = 2 * np.arctan2(np.linalg.norm(first - second, axis=1), np.linalg.norm(first + second, axis=1))
    return math.degrees(angles.sum() / max(len(angles), 1))


@np.errstate(over="ignore", invalid="ignore")
def degrees_turned(original: np.ndarray, decoded: np.ndarray) -> float:
    """The mean angle between the rotations of [n, 4] quaternions, whose signs and lengths mean nothing."""
    is_opposite = np.einsum("ij,ij->i", original, decoded)[:, None] < 0
    return 2 * _mean_degrees(original, np.where(is_opposite, -decoded, decoded))


def _differences(original: np.ndarray, decoded: np.ndarray) -> np.ndarray:
    """NaN where either is not finite."""
    differences = np.full(original.shape, np.nan)
    finite = np.isfinite(original) & np.isfinite(decoded)
    with np.errstate(over="ignore"):
        return np.subtract(original, decoded, out=differences, where=finite, dtype=np.float64)


def _rms(differences: np.ndarray) -> float:
    known = differences[~np.isnan(differences)]
    with np.errstate(over="ignore"):
        return math.sqrt(np.square(known).sum() / max(len(known), 1))


def white_level(group: Group, colours: np.ndarray) -> float:
    """White, judged by the values: surveys often keep 8-bit colour in 16-bit fields."""
    if group.names[0].lower() == "f_dc_0":  # a splat stores colour as the weight of a spherical harmonic
        return 2 * math.sqrt(math.pi)
    highest = colours[:, :3].max(initial=0, where=np.isfinite(colours[:, :3]))
    if colours.dtype.kind == "f" and highest < 16:
        return 1
    return 255 if highest <= 255 else 65535


def _plain(value: float) -> float | None:
    """JSON has no infinity."""
    return value if math.isfinite(value) else None
