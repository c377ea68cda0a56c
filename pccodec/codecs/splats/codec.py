"""The splats mode, behind the interface of all tile codecs."""

import numpy as np

from pccodec.cloud.points import PointCloud
from pccodec.codecs.codec import DecodedTile, TileCodec
from pccodec.codecs.frame import stored_as
from pccodec.codecs.splats.colour import code_colour, synthesise
from pccodec.codecs.splats.columns import SplatContext
from pccodec.codecs.splats.form import Steps, code_form, form_parts
from pccodec.codecs.splats.gaussians import Fields, colour_names, fields_of, splat_names
from pccodec.codecs.splats.positions import code_positions
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.errors import CorruptStreamError
from pccodec.format.file import CodedTile
from pccodec.format.modes import SplatsTile
from pccodec.models import Networks


class SplatsCodec(TileCodec[SplatsTile]):
    def own_fields(self, templates: Fields) -> list[str]:
        return splat_names(templates)

    def decode(self, coded: CodedTile[SplatsTile], template: PointCloud, networks: Networks) -> DecodedTile:
        positions = code_positions(geometry := SerialCoder.decoder(coded.geometry), coded.tile.points)
        geometry.finish()
        xyz, templates = stored_as(positions.xyz.copy(), template.xyz.dtype), template.fields
        if not templates:
            return DecodedTile(xyz, {})
        parts, colours = dict(zip(templates, coded.fields)), colour_names(templates)
        coders = {name: SerialCoder.decoder(parts.pop(name)) for name in [*form_parts(templates), *colours[:1]]}
        if any(parts.values()):
            raise CorruptStreamError("a field of splats has its bytes in the wrong part")
        gaussians, levels = code_form(coders, around := SplatContext(positions))
        if colours:
            coder = coders[colours[0]]
            components = code_colour(coder, around, Steps().code(coder, levels), len(colours))
            gaussians = gaussians._replace(colour=synthesise(components))
        for coder in coders.values():
            coder.finish()
        with np.errstate(over="ignore"):
            return DecodedTile(xyz, fields_of(gaussians, templates))
