"""A smaller file from a larger one."""

from dataclasses import replace

from pccodec.container.file import CodedTile, EncodedFile, VpcFile
from pccodec.entropy.coder import Decoder
from pccodec.models import Networks
from pccodec.pipeline.budgeted import budget_of
from pccodec.pipeline.decoding import byte_limit, decode_source, matching, refuse_beyond
from pccodec.pipeline.encoding import Encoded, Request, encode_source
from pccodec.pipeline.rate.fit import cut_to_fit
from pccodec.pipeline.work import Work
from pccodec.tiles.cells.codec import read_cells
from pccodec.tiles.latents import UntruncatedTile
from pccodec.tiles.shape import read_shape


def _uncut(coded: CodedTile, networks: Networks) -> UntruncatedTile:
    if coded.tile.mode == "shape":
        return read_shape(Decoder(coded.latents), coded.tile, networks)
    if coded.tile.mode == "cells" and coded.tile.prefix:
        return UntruncatedTile(coded, read_cells(coded, networks).latents)
    return UntruncatedTile(coded)


def truncate_file(file: VpcFile, request: Request, work: Work) -> Encoded:
    """Drop latents from the end. Where that is not enough, or would strand fields, code the decoded cloud anew."""
    file.opened.check_length()
    refuse_beyond(byte_limit(file.opened.size, None), file.header)
    header = replace(file.header, fields=()) if request.geometry_only else file.header
    work = replace(work, networks=matching(header, work.networks))
    tiles = [file.tile(index, with_fields=bool(header.fields)) for index in range(len(header.tiles))]
    draft = EncodedFile(header, file.metadata(), tiles)
    budget = budget_of(request.bpp or 0, header.points) if tiles else draft.size
    if draft.size <= budget:
        return Encoded(draft, [])
    bare = replace(draft, tiles=[UntruncatedTile(tile).cut(0) for tile in tiles])
    if not header.fields and bare.size <= budget:
        uncut = work.map("reading", _uncut, ((tile, work.networks) for tile in tiles), len(tiles))
        return Encoded(cut_to_fit(draft, list(uncut), budget) or bare, [])
    return encode_source(decode_source(file, work).source, request, work)
