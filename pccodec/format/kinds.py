"""The kinds of .vpc file that hold more than one cloud. Each head starts with the same mark, and then its kind."""

from pccodec.errors import InputError
from pccodec.format.bits import Bits, require_known
from pccodec.format.header import ARCHIVE

RECORDING, PACKET, MEMBERS = "a recording", "a packet of a stream", "an archive of members"
KINDS = ("an archive", RECORDING, PACKET, MEMBERS)  # in the order of their codes


class OtherKindError(InputError):
    """The file is valid, but of another `kind` than is needed."""

    def __init__(self, message: str, kind: str) -> None:
        super().__init__(message, kind)  # both, so that it survives the trip from a worker process
        self.kind = kind

    def __str__(self) -> str:
        return str(self.args[0])


def code_kind(bits: Bits, version: int, kind: str) -> None:
    """Write the mark and `kind`, or read them and refuse any other."""
    if bits.fixed(3, ARCHIVE) != ARCHIVE:
        raise InputError(f"it holds a single cloud, not {kind}; use pccodec.decode")
    code = bits.natural(0, KINDS.index(kind)) if version > 1 else 0
    require_known(code < len(KINDS) and (version > 2 or KINDS[code] != MEMBERS), "a kind of container")
    if KINDS[code] != kind:
        raise OtherKindError(f"it is {KINDS[code]}, not {kind}", KINDS[code])
