"""The table of format versions: each one's layout of the header, and its modes."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from pccodec.format import version1
from pccodec.format.bits import Bits, require, require_known
from pccodec.format.findings import code_findings
from pccodec.format.header import (
    GROUP_POINTS,
    MOST_COLUMNS,
    NEWEST_WEIGHT_SET,
    ONE,
    TILE_POINTS,
    ZERO,
    Field,
    Header,
    Tile,
    code_options,
)
from pccodec.format.modes import CellsTile, LanesTile, ListedTile, OctreeTile, ScanTile, ShapeTile, SplatsTile

_OBJECT_POINTS, _SURVEY_METADATA_BYTES = 8192, 128
# In place of a mode's code, so that an object, which has none of these, is not charged for saying so.
_PLACEMENT, _FINDINGS, _CHECKSUMS = 11, 12, 13


class Version(NamedTuple):
    code_options: Callable[[Bits, Header], Header]  # left out of the header of a plain object
    code_weight_set: Callable[[Bits, int], int]
    code_mode: Callable[[Bits, int], int]
    modes: tuple[type[Tile], ...]
    has_checksums: bool = False


def _code_options(bits: Bits, header: Header) -> Header:
    coded = code_options(bits, header)
    holds_everything = coded.promise == "rate" and bits.flag(header.holds_everything)
    fields_left_out = coded.promise != "rate" and bits.flag(header.fields_left_out)
    units = tuple(map(bits.positive, header.units)) if bits.flag(header.units != ONE) else ONE
    require(units == ONE or (coded.type == "f8" and all(1e-6 < x < 1e6 for x in units)), "the units are out of range")
    if coded.promise != "rate" and bits.flag(header.tolerances):
        coded = replace(coded, fields=_code_tolerances(bits, coded.fields, header.tolerances))
    coded = replace(coded, follows=coded.promise != "rate" and bits.flag(header.follows))
    extension = bits.natural(0, len(header.fingerprints))
    require_known(extension <= (2 if header.version > 2 and coded.promise == "rate" else 0), "an option")
    coded = replace(coded, fingerprints=bits.each(extension, partial(bits.fixed, 16), header.fingerprints, 0))
    return replace(coded, holds_everything=holds_everything, fields_left_out=fields_left_out, units=units)


def _code_tolerances(bits: Bits, fields: tuple[Field, ...], tolerances: dict[str, float]) -> tuple[Field, ...]:
    """Each is the one before it, at first 0, unless a flag says otherwise."""
    coded, last = [], 0.0
    for field in fields:
        if bits.flag((own := tolerances.get(field.name, 0.0)) != last):
            last = bits.positive(own or 1.0) if bits.flag(own) else 0.0
        coded.append(field._replace(tolerance=last))
    return tuple(coded)


VERSIONS = {
    1: Version(
        code_options,
        code_weight_set=lambda bits, number: 0,
        code_mode=lambda bits, index: bits.fixed(2, index),
        modes=(version1.CellsTileV1, ShapeTile, version1.GridTile, version1.ExactTile),
    ),
    2: Version(
        _code_options,
        code_weight_set=lambda bits, number: 1 + bits.natural(0, max(number - 1, 0)),  # set 0 is version 1's
        code_mode=lambda bits, index: bits.natural(1, index),
        modes=(CellsTile, ShapeTile, ScanTile, OctreeTile, SplatsTile),
    ),
}
VERSIONS[3] = VERSIONS[2]._replace(modes=(*VERSIONS[2].modes, LanesTile, ListedTile), has_checksums=True)


def code_header(bits: Bits, header: Header, with_bounds: bool) -> Header:
    """In the layout of `header.version`, which a reader takes from the envelope."""
    version = VERSIONS[header.version]
    plain = Header(type="f8" if header.type == "f8" else "f4", version=header.version, weight_set=header.weight_set)
    if bits.flag(len(header.tiles) == 1 and replace(header, tiles=()) == plain):  # an object may have 25 bytes in all
        coded, count = Header(type=bits.choice(("f4", "f8"), plain.type)), 1
    else:
        coded, count = version.code_options(bits, header), bits.natural(1, len(header.tiles))
    weight_set = version.code_weight_set(bits, header.weight_set)
    require_known(weight_set <= NEWEST_WEIGHT_SET, "a set of bundled weights")
    # The fewest points of a tile that may have bounds. An object has none, and is not charged for saying so.
    bounded_from = 1 if with_bounds and count > 1 else math.inf
    if header.version > 1 and count == 1:
        bounded_from = 1 if coded.metadata_bytes >= _SURVEY_METADATA_BYTES else _OBJECT_POINTS + 1
    tiles = bits.each(count, partial(_code_tile, bits, version, bounded_from), header.tiles, version.modes[0]())
    require(coded.type in ("f4", "f8") or not any(tile.needs_floats for tile in tiles), "lossy points must be floats")
    require(not coded.exact_fields or all(tile.keeps_points for tile in tiles), "a tile is lossy")
    coded = replace(coded, tiles=tiles, version=header.version, weight_set=weight_set)
    require(all(sum(tiles[x].points for x in group) <= GROUP_POINTS for group in coded.groups), "a group is too large")
    return coded


def _code_tile(bits: Bits, version: Version, bounded_from: float, tile: Tile) -> Tile:
    own, checksums, findings, recipe = version.modes.index(type(tile)), tile.checksums, tile.findings, tile.recipe
    after_checksums = _FINDINGS if findings or recipe else own
    placement, after_placement = tile.placement, _CHECKSUMS if tile.checksums else after_checksums
    index = version.code_mode(bits, _PLACEMENT if any(placement) else after_placement)
    if index == _PLACEMENT and version.has_checksums:
        placement, index = placement.code(bits), version.code_mode(bits, after_placement)
    if index == _CHECKSUMS and version.has_checksums:
        count = 1 + bits.natural(1, max(len(tile.checksums) - 1, 0))
        require(count <= 1 + MOST_COLUMNS, "a tile has too many checksums")
        checksums = bits.each(count, partial(bits.fixed, 32), tile.checksums, 0)
        index = version.code_mode(bits, after_checksums)
    if index == _FINDINGS and version.has_checksums:
        findings, recipe = code_findings(bits, findings), bits.natural(0, recipe)
        index = version.code_mode(bits, own)
    require_known(index < len(version.modes), "a mode")
    length = bits.fixed(5, tile.points.bit_length() - 1)
    points = 1 << length | (bits.flag(tile.points.bit_count() > 1) and bits.fixed(length, tile.points))
    require(points <= TILE_POINTS, "a tile has too many points")
    mode = version.modes[index]
    coded = replace(tile if type(tile) is mode else mode(), points=points, bounds=None).code_parameters(bits)
    if points >= bounded_from and bits.flag(tile.bounds):
        low, high = (tuple(map(bits.real, corner)) for corner in tile.bounds or (ZERO, ZERO))
        coded = replace(coded, bounds=(low, high))
    require(not any(placement) or (coded.keeps_points and not coded.overview), "a tile cannot have a placement")
    require(not recipe or coded.keeps_points, "a lossy tile has a recipe")
    return replace(coded, checksums=checksums, findings=findings, recipe=recipe, placement=placement)
