"""What a file says about its cloud and each of its tiles, and the bits that all versions share."""

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import ClassVar, NamedTuple, Self

from pccodec.errors import InputError
from pccodec.format.bits import Bits, require
from pccodec.format.findings import Finding

NEWEST_VERSION = 3  # the only one that the encoder writes
NEWEST_WEIGHT_SET = 1  # of the bundled networks
TILE_POINTS = 1 << 20
GROUP_POINTS = 1 << 22  # of tiles whose rows are interleaved, and that a decoder therefore holds at once
FOOTPRINT_SIDE = 16
_SPREAD_POINTS = 1 << 15
PROMISES = ("rate", "error", "lossless")
ARCHIVE = 3  # the code after the promises' marks an archive
NUMBER_TYPES = ("f4", "f8", "f2", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8")
FIELD_TYPES = (*NUMBER_TYPES, "b1", "U")
MOST_COLUMNS, LONGEST_TEXT = 1 << 12, 1 << 16
_COMMON_NAMES = ("", "red", "green", "blue", "alpha", "intensity", "nx", "ny", "nz", "label", "classification")

Triple = tuple[float, ...]
ZERO: Triple = (0.0, 0.0, 0.0)
ONE: Triple = (1.0, 1.0, 1.0)


class IsArchiveError(InputError):
    """An archive was given where one cloud is needed."""


class Field(NamedTuple):
    name: str = ""
    type: str = "u1"  # a numpy code; text is "U" and its greatest length
    columns: int = 0  # 0 for a flat array
    tolerance: float = 0.0  # how far each value may be from the original's, where the promise is not a rate


class Placement(NamedTuple):
    """What makes a large survey quick to read in part. Only exact tiles have it."""

    footprint: int = 0  # a bit for each square of a grid over the tile's bounds that has points; 0 says nothing
    run_bytes: int = 0  # at the start of its geometry: where its rows go among those of its group
    joins: bool = False  # the group of the tile before it
    spacing: float = 0.0  # if not 0, its overview is a file of the whole cloud's points at this spacing

    def code(self, bits: Bits) -> "Placement":
        footprint = bits.fixed(FOOTPRINT_SIDE**2, self.footprint) if bits.flag(self.footprint) else 0
        run_bytes, joins = bits.natural(6, self.run_bytes), bits.flag(self.joins)
        return Placement(
            footprint, run_bytes, joins, bits.positive(self.spacing or 1) if bits.flag(self.spacing) else 0
        )


@dataclass(frozen=True)
class Tile(ABC):
    """Up to `TILE_POINTS` points that decode on their own. Each mode is a subclass, with parameters of its own."""

    mode: ClassVar[str]
    keeps_points: ClassVar[bool] = False  # one for one, where the other modes synthesise new ones
    needs_floats: ClassVar[bool] = True
    has_geometry: ClassVar[bool] = True  # a part apart from the latents

    points: int = 1
    _: KW_ONLY
    prefix: int = 0  # how many latents are present
    overview: int = 0  # the cells in its overview, which stands for it in a preview
    bounds: tuple[Triple, Triple] | None = None  # a box around the decoded points, if they are all finite
    checksums: tuple[int, ...] = ()  # of its decoded values: the points', then all its fields' or each one's
    findings: tuple[Finding, ...] = ()
    recipe: int = 0  # bytes at the end of its geometry, which turn the cloud that its mode codes into its own
    placement: Placement = Placement()  # noqa: RUF009 (it is read-only)

    @property
    def has_overview(self) -> bool:
        return bool(self.overview or self.placement.spacing)

    @abstractmethod
    def code_parameters(self, bits: Bits) -> Self:
        """Write or read what the mode needs beyond `points` and `bounds`."""

    def truncated(self, prefix: int, latents: int) -> Self:
        """With the first `prefix` of its `latents`."""
        return self if prefix == self.prefix else replace(self, prefix=prefix, checksums=())

    def code_overview(self, bits: Bits) -> Self:
        overview = bits.natural(0, self.overview)
        require(overview <= self.points, "an overview has more cells than its tile has points")
        return replace(self, overview=overview)


@dataclass(frozen=True)
class Header:
    promise: str = "rate"
    type: str = "f4"  # of the decoded coordinates
    ordered: bool = False
    max_error: float = 1.0
    weights: int | None = None  # the fingerprint of a user's own weights
    fields: tuple[Field, ...] = ()
    metadata_bytes: int = 0
    tiles: tuple[Tile, ...] = ()
    version: int = NEWEST_VERSION
    weight_set: int = NEWEST_WEIGHT_SET
    holds_everything: bool = False  # under "rate": the budget paid for the exact points and fields
    fields_left_out: bool = False  # of the original's, on request. Not recorded under "rate".
    units: Triple = ONE  # tiles hold the coordinates times these, which turns degrees into metres
    follows: bool = False  # its tile starts from the memory that the frame before it left
    fingerprints: tuple[int, ...] = ()  # under "rate": of the original's points, and of its fields that are here

    @property
    def points(self) -> int:
        return sum(tile.points for tile in self.tiles)

    @property
    def groups(self) -> list[range]:
        """The numbers of the tiles that decode together. Most are alone."""
        starts = [index for index, tile in enumerate(self.tiles) if not (index and tile.placement.joins)]
        return list(map(range, starts, [*starts[1:], len(self.tiles)]))

    @property
    def spreads_points(self) -> bool:
        """Whether the first few decoded points cover the cloud, as loaders that take `points[:1024]` expect."""
        return self.version > 1 and not self.ordered and self.points <= _SPREAD_POINTS

    @property
    def tolerances(self) -> dict[str, float]:
        return {field.name: field.tolerance for field in self.fields if field.tolerance}

    @property
    def exact_fields(self) -> bool:
        return self.promise != "rate" or self.holds_everything


def code_options(bits: Bits, header: Header) -> Header:
    """The promise, the types and the weights, as every version starts them."""
    if (code := bits.fixed(2, PROMISES.index(header.promise))) == ARCHIVE:
        raise IsArchiveError(
            "it is an archive, a recording or a stream's packet, not a single cloud; open it with `pccodec decode`,"
            " pccodec.Archive or pccodec.StreamDecoder"
        )
    promise = PROMISES[code]
    coded = Header(
        promise=promise,
        type=bits.choice(NUMBER_TYPES, header.type),
        ordered=promise != "rate" and bits.flag(header.ordered),
        max_error=bits.positive(header.max_error) if promise == "error" else 1.0,
        weights=bits.fixed(32, header.weights or 0) if bits.flag(header.weights is not None) else None,
        fields=bits.each(bits.natural(0, len(header.fields)), partial(_code_field, bits), header.fields, Field()),
        metadata_bytes=bits.natural(0, header.metadata_bytes),
    )
    require(len({field.name for field in coded.fields}) == len(coded.fields), "two fields have one name")
    require(sum(field.columns or 1 for field in coded.fields) <= MOST_COLUMNS, "too many fields")
    return coded


def _code_field(bits: Bits, field: Field) -> Field:
    name = bits.choice(_COMMON_NAMES, field.name if field.name in _COMMON_NAMES else "") or bits.text(field.name)
    require(
        name.strip() and not any(c < " " or "\x7f" <= c <= "\x9f" for c in name), "a field's name is not plain text"
    )
    text = field.type.startswith("U")
    code = bits.choice(FIELD_TYPES, "U" if text else field.type)
    if code == "U":
        length = bits.natural(3, int(field.type[1:]) if text else 0)
        require(length <= LONGEST_TEXT, "a text field is too long")
        code += str(length)
    return Field(name, code, bits.natural(0, field.columns))
