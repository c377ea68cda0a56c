"""A label, bit by bit, by mixing what four contexts have counted."""

from typing import Any

import numba
import numpy as np
from numba import types

from pccodec.entropy.serial.range_coder import State, aligned_zeros, chance_of, code_bit, learned
from pccodec.jit.compiling import linked
from pccodec.jit.maths import exp2, log2
from pccodec.jit.vectors import F32, I32, I64, Lanes, gather, vectorised

CONTEXTS, MOST_WIDTH = 4, 16
MOST_SLOTS = 1 << 16
SURE, SURE_IF_FAST = 65536 - 512, 65536 - 1600  # a prediction this likely in the first context needs no other
LEARNING_RATE = 0.004

COUNTS = np.dtype(
    [
        ("weights", "f4", (MOST_WIDTH + 1, 2 * CONTEXTS)),
        ("inputs", "f4", 2 * CONTEXTS),
        ("keys", "i8", CONTEXTS),
        ("slots", "i4", CONTEXTS),
        ("chance", "f4"),
        ("mask", "i4", 3),
        ("states", "i4", MOST_SLOTS),
    ],
    align=True,
)
Counts = numba.from_dtype(COUNTS)


def new_counts(count: int, values: int) -> np.ndarray:
    """Models for about this many values each. Memory that a small model does not need is never touched."""
    counts = aligned_zeros(count, COUNTS)
    counts["weights"][..., :CONTEXTS] = 0.3
    counts["mask"] = min(1 << (4 * values + 1023).bit_length(), MOST_SLOTS) - 1
    return counts


@vectorised(types.int64)
def _key(context: Lanes, predicted: Lanes, which: Lanes) -> Lanes:
    """Where a context's states start in the hash table."""
    return ((context * 0x2545F491 + predicted) * 4 + which) * 0x1E3779B97F4A7C15 >> 40


@vectorised(types.int64)
def _predict(counts: Any, node: Lanes, place: Lanes) -> Lanes:
    """The chance that the next bit is one, in 65,536ths, mixed from each context's state at this node."""
    # The first decisions about one value lie side by side, in one cache line.
    offset = (node & 15) + (node >> 4) * 0x9E50
    slots = [((counts.keys[c] ^ offset) & counts.mask[0].to(I64)).to(I32) for c in range(CONTEXTS)]
    counts.slots.store(gather(slots))
    states = gather([counts.states[slot] for slot in slots])
    chances, seen = ((states >> 10).to(F32) * 2.0**-22 + 0.5).clip(2.0**-13, 1 - 2.0**-13), (states & 1023).to(F32)
    odds = (log2.body(chances) - log2.body(1 - chances)) * (seen / (seen + 1.5))
    inputs = gather([half[c] for half in (odds, chances * 2 - 1) for c in range(CONTEXTS)])
    counts.inputs.store(inputs)
    total = (inputs * counts.weights.load(2 * CONTEXTS, place * (2 * CONTEXTS))).fold()
    chance = 1 / (1 + exp2.body(0 - total.clip(-15, 15)))
    counts.chance.store(chance)
    return (chance * 65536).to(I64)


@vectorised()
def _update(counts: Any, place: Lanes, bit: Lanes) -> None:
    """Move the mixer's weights and each context's state towards the bit that was coded."""
    start, error = place * (2 * CONTEXTS), (bit.to(F32) - counts.chance[0]) * LEARNING_RATE
    counts.weights.store(counts.weights.load(2 * CONTEXTS, start) + counts.inputs.load(2 * CONTEXTS) * error, start)
    slots = [counts.slots[c] for c in range(CONTEXTS)]
    states = learned.body(gather([counts.states[slot] for slot in slots]), bit)
    for c, slot in enumerate(slots):
        counts.states.store(states[c], slot)


@linked(types.int64(State, Counts, *[types.int64] * 7))
def code_symbol(
    coder: Any, counts: Any, predicted: int, width: int, value: int, main: int, second: int, third: int, fourth: int
) -> int:
    """A value of `width` bits (1 to 16) in four contexts, any int64 each. One decision settles it if it is `predicted`.

    Where that has nearly always been right in the `main` context, the others are not consulted.
    """
    key = _key(main, predicted, 0)
    state = counts.states[key & counts.mask[0]]
    first = 0
    if chance_of(state) >= (SURE_IF_FAST if coder.fast else SURE):
        right = code_bit(coder, chance_of(state), value == predicted)
        counts.states[key & counts.mask[0]] = learned(state, right)
        if right:
            return predicted
        first = 1
    counts.keys[0], counts.keys[1] = key, _key(second, predicted, 1)
    counts.keys[2], counts.keys[3] = _key(third, predicted, 2), _key(fourth, predicted, 3)
    node = first
    for place in range(first, width + 1):
        if width == 1 and place == 1:
            return (predicted ^ 1) & 1
        bit = (value >> (width - place)) & 1 == 1 if place else value == predicted
        bit = code_bit(coder, _predict(counts, node, place), bit)
        _update(counts, place, bit)
        if bit and place == 0:
            return predicted
        node = 2 * node + bit if place else 1
    return node - (1 << width)
