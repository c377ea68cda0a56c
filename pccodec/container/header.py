"""What a file says about its cloud and each of its tiles, and the bits that say it."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from pccodec.container.bits import Bits, require
from pccodec.errors import InputError

TILE_POINTS = 1 << 20
DEEPEST = 21
HIGHEST_CONTRAST = 7
WHOLE = 1 << 30  # the prefix that holds every latent
PROMISES = ("rate", "error", "lossless")
ARCHIVE = 3  # the code after the promises' marks an archive
EXACT_MODES = ("grid", "exact")
MODES = ("cells", "shape", *EXACT_MODES)
NUMBER_TYPES = ("f4", "f8", "f2", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8")
FIELD_TYPES = (*NUMBER_TYPES, "b1", "U")
MOST_COLUMNS, LONGEST_TEXT = 1 << 12, 1 << 16
_COMMON_NAMES = ("", "red", "green", "blue", "alpha", "intensity", "nx", "ny", "nz", "label", "classification")

Triple = tuple[float, ...]
ZERO: Triple = (0.0, 0.0, 0.0)


class IsArchiveError(InputError):
    """An archive was given where one cloud is needed."""


class Field(NamedTuple):
    name: str = ""
    type: str = "u1"  # a numpy code; text is "U" and its greatest length
    columns: int = 0  # 0 for a flat array


class Frame(NamedTuple):
    """Cell (0, 0, 0) has its lowest corner at `origin / 4 * side + offset`."""

    side: float = 1.0
    origin: tuple[int, ...] = (0, 0, 0)
    offset: Triple = ZERO


UNIT_SPHERE = Frame(0.25)  # a shape's radius is four sides


@dataclass(frozen=True)
class Tile:
    """Up to `TILE_POINTS` points that decode on their own. Its parts are the geometry, the latents and each field."""

    mode: str = "exact"
    points: int = 1
    frame: Frame = UNIT_SPHERE
    steps: Triple = (1.0, 1.0, 1.0)  # grid: a point is its integers times these, plus the frame's offset
    depth: int = 0
    lattice: int = 0  # cells: 2 or 4 if a cell is that many voxels wide
    voxels: int = 0  # how many of them are occupied
    density_class: int = 0  # cells: the points a cell that the networks are told, in half octaves
    contrast: int = 0  # cells: predicted densities are raised to the power 1 + contrast / 8
    quality: int = 0  # the latents' precision
    prefix: int = 0  # how many latents are present; grid and exact: how many cells the overview has
    bounds: tuple[Triple, Triple] | None = None  # a box around the decoded points, if they are all finite

    @property
    def is_cut(self) -> bool:
        """Whether it has some of its cells' latents, but not all."""
        return self.mode == "cells" and 0 < self.prefix < WHOLE


@dataclass(frozen=True)
class Header:
    promise: str = "rate"
    type: str = "f4"  # of the decoded coordinates
    ordered: bool = False
    max_error: float = 1.0
    weights: int | None = None
    fields: tuple[Field, ...] = ()
    metadata_bytes: int = 0
    tiles: tuple[Tile, ...] = ()

    @property
    def points(self) -> int:
        return sum(tile.points for tile in self.tiles)


def code_header(bits: Bits, header: Header, with_bounds: bool) -> Header:
    plain = Header(type="f8" if header.type == "f8" else "f4", tiles=header.tiles[:1])
    if bits.flag(header == plain and header.tiles):  # an object's whole file may have 25 bytes
        coded, count = Header(type=bits.choice(("f4", "f8"), plain.type)), 1
    else:
        coded, count = _code_options(bits, header), bits.natural(1, len(header.tiles))
    tiles = bits.each(count, partial(_code_tile, bits, with_bounds and count > 1), header.tiles, Tile())
    require(coded.type in ("f4", "f8") or all(tile.mode == "exact" for tile in tiles), "lossy points must be floats")
    require(coded.promise == "rate" or all(tile.mode in EXACT_MODES for tile in tiles), "a tile is lossy")
    return replace(coded, tiles=tiles)


def _code_options(bits: Bits, header: Header) -> Header:
    if (code := bits.fixed(2, PROMISES.index(header.promise))) == ARCHIVE:
        raise IsArchiveError(
            "it is an archive of clouds, not a single cloud; open it with `pccodec decode` or pccodec.Archive"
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


def _code_tile(bits: Bits, with_bounds: bool, tile: Tile) -> Tile:
    mode = bits.choice(MODES, tile.mode)
    length = bits.fixed(5, tile.points.bit_length() - 1)
    points = 1 << length | (bits.flag(tile.points.bit_count() > 1) and bits.fixed(length, tile.points))
    require(points <= TILE_POINTS, "a tile has too many points")
    coded = Tile(mode, points)
    if mode == "cells":
        coded = _code_cells(bits, tile, coded)
    elif mode == "shape":
        frame = UNIT_SPHERE if bits.flag(tile.frame == UNIT_SPHERE) else _code_frame(bits, tile.frame)
        coded = replace(coded, frame=frame, quality=bits.fixed(3, tile.quality), prefix=bits.natural(5, tile.prefix))
    elif mode == "grid":
        same = bits.flag(len(set(tile.steps)) == 1)
        steps = (bits.positive(tile.steps[0]),) * 3 if same else tuple(map(bits.positive, tile.steps))
        coded = replace(coded, steps=steps, frame=Frame(offset=tuple(map(bits.real, tile.frame.offset))))
    if mode in EXACT_MODES:
        coded = replace(coded, prefix=bits.natural(0, tile.prefix))
        require(coded.prefix <= points, "an overview has more cells than its tile has points")
    if with_bounds and bits.flag(tile.bounds):
        low, high = (tuple(map(bits.real, corner)) for corner in tile.bounds or (ZERO, ZERO))
        coded = replace(coded, bounds=(low, high))
    return coded


def _code_cells(bits: Bits, tile: Tile, coded: Tile) -> Tile:
    frame, depth = _code_frame(bits, tile.frame), bits.natural(2, tile.depth)
    require(depth <= DEEPEST, "the octree is too deep")
    coded = replace(coded, density_class=bits.fixed(4, tile.density_class))
    if bits.flag(tile.lattice):
        lattice = 4 if bits.flag(tile.lattice == 4) else 2
        voxels = coded.points - bits.natural(0, max(tile.points - tile.voxels, 0))
        require(voxels > 0, "a tile has no voxels")
        frame = frame._replace(offset=tuple(map(bits.real, tile.frame.offset)))
        coded = replace(coded, lattice=lattice, voxels=voxels)
    else:
        coded = replace(coded, contrast=bits.fixed(3, tile.contrast))
    quality = bits.fixed(2, tile.quality + 1 if tile.prefix else 0)
    prefix = quality and (WHOLE if bits.flag(tile.prefix == WHOLE) else bits.natural(8, tile.prefix))
    return replace(coded, frame=frame, depth=depth, quality=max(quality - 1, 0), prefix=prefix)


def _code_frame(bits: Bits, frame: Frame) -> Frame:
    side = bits.positive(frame.side)
    # A centred object's origin is a small negative number.
    near = bits.flag(all(-64 < value <= 0 for value in frame.origin))
    origin = tuple(-bits.fixed(6, -x) if near else bits.signed(bits.large, x) for x in frame.origin)
    require(max(x.bit_length() for x in origin) + math.frexp(side)[1] <= 400, "a frame is out of range")
    return Frame(side, origin)
