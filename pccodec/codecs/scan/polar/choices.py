"""Which of a few candidates an integer equals, if any."""

from typing import Any

from pccodec.entropy.serial.contexts import pack
from pccodec.entropy.serial.symbols import code_symbol
from pccodec.jit.compiling import inner

CANDIDATES = NONE = 7  # the choice after the last candidate
PATTERNS = 1 << 12  # slots for the choice that was last made under each pattern


@inner
def code_candidate(
    coder: Any, counts: Any, usual: Any, candidates: Any, value: int, recent: int, above: int, other: int
) -> int:
    """The first candidate that is `value`, predicted from which candidates agree and from earlier choices."""
    choice, pattern = NONE, 0
    for place in range(CANDIDATES - 1, -1, -1):
        choice = place if candidates[place] == value else choice
        first = place
        for earlier in range(place - 1, -1, -1):
            first = earlier if candidates[earlier] == candidates[place] else first
        pattern = pack(pattern, (first, place + 1))
    slot = pack(pattern, (recent & 7, 8)) * 0x9E3779B1 >> 16 & PATTERNS - 1
    by_last, by_recent = pack(pattern, (recent & 7, 8), (other & 7, 8)), recent & 0xFFF
    by_above, by_other = pack(above, (pattern, 5040)), pack(other, (recent & 7, 8), (above & 7, 8))
    choice = usual[slot] = code_symbol(coder, counts, usual[slot], 3, choice, by_last, by_recent, by_above, by_other)
    return choice
