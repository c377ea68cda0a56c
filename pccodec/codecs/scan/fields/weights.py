"""A quantity's linear weights, and how they are sent."""

from dataclasses import dataclass
from typing import Any, final

import numpy as np

from pccodec.codecs.scan.fields.quantities import (
    CONSTANT_TERM,
    PARTNER_TERMS,
    TERMS,
    Predictor,
    code_quantities,
    new_trace,
)
from pccodec.codecs.scan.lists import code_choice, code_flag, code_integer, code_list
from pccodec.codecs.scan.model import KINDS, Geometry
from pccodec.entropy.serial.streams import SerialCoder

LARGEST_WEIGHT = 1 << 20
MOST_EXPONENT = 24


@final
@dataclass(frozen=True)
class Weights:
    """Integers in units of 2**-precision, times 2**exponent for a partner's terms."""

    precision: int
    exponents: tuple[int, ...]
    shared: np.ndarray  # for the kinds that have none of their own
    by_kind: dict[int, np.ndarray]
    mode: int
    spike: bool = False
    is_noisy: bool = False  # a network would gain too little for its time


def used_terms(partners: int) -> list[int]:
    own = [*range(8), 24, 25, CONSTANT_TERM]
    return sorted(own + [term for terms in PARTNER_TERMS[:partners] for term in terms])


def term_units(precision: int, exponents: tuple[int, ...]) -> np.ndarray:
    units = np.full(TERMS, 2.0**-precision)
    for terms, exponent in zip(PARTNER_TERMS, exponents):
        units[terms] *= 2.0**exponent
    return units[used_terms(len(exponents))]


def code_trace(
    coder: SerialCoder,
    net: Any,
    top: int,
    indices: np.ndarray | None,
    partners: tuple[np.ndarray, ...],
    points: Geometry,
    on_rays: bool = False,
    weights: Weights | None = None,
) -> np.ndarray:
    """A quantity's weights, its first index, and the rest."""
    trace = new_trace(len(points.kind), indices)
    predictor = _code_weights(coder, top, partners, weights, on_rays)
    trace["value"][0] = code_choice(coder, top, trace["value"][0])
    with coder.without_networks(not coder.fast and code_flag(coder, weights and weights.is_noisy)):
        code_quantities(coder, net, trace, top, predictor, points)
    return trace


def _code_weights(
    coder: SerialCoder, top: int, partners: tuple[np.ndarray, ...], given: Weights | None, on_rays: bool
) -> Predictor:
    mode, precision = code_choice(coder, top, given and given.mode), code_choice(coder, 15, given and given.precision)
    exponents = [code_integer(coder, given and given.exponents[place]) for place in range(len(partners))]
    kinds = [kind for kind in range(KINDS) if code_flag(coder, given and kind in given.by_kind)]
    used = used_terms(len(partners))
    listed = None if given is None else np.concatenate([given.shared, *(given.by_kind[kind] for kind in kinds)])
    table = (
        code_list(coder, (1 + len(kinds)) * len(used), listed)
        .clip(-LARGEST_WEIGHT, LARGEST_WEIGHT)
        .reshape(-1, len(used))
    )
    table = table * term_units(precision, tuple(max(min(each, MOST_EXPONENT), -MOST_EXPONENT) for each in exponents))
    weights = np.zeros((KINDS, TERMS), np.float32)
    weights[:, used] = table[[kinds.index(kind) + 1 if kind in kinds else 0 for kind in range(KINDS)]]
    return Predictor(partners, weights, mode, code_flag(coder, given and given.spike), on_rays)
