"""A smaller file from a larger one."""

from dataclasses import replace
from typing import Any

from pccodec.cloud.packed_splats import CHUNK
from pccodec.cloud.scans import INVALID_STATES, SCAN
from pccodec.codecs.fields.decoding import are_constant
from pccodec.codecs.latents import UntruncatedTile
from pccodec.codecs.registry import codec_of
from pccodec.decoder.decoding import Selection, byte_limit, decode_source, matching, refuse_beyond
from pccodec.encoder.budget import Attempt, budget_of, search_budget
from pccodec.encoder.checks import checksums_afforded, filled_in_by_decoding, with_blank_checksums
from pccodec.encoder.encoding import Encoded, Request, encode_source
from pccodec.encoder.prefixes import truncate_to_fit
from pccodec.encoder.tiling import spooled
from pccodec.format.file import CodedTile, EncodedFile, VpcFile
from pccodec.format.header import Tile
from pccodec.models import Networks
from pccodec.work.tasks import Work


def _untruncated(coded: CodedTile[Tile], networks: Networks) -> UntruncatedTile[Any]:
    return codec_of(coded.tile).untruncated(coded, networks)


def truncate_file(file: VpcFile, request: Request, work: Work) -> Encoded:
    """Drop latents from the end, which keeps the file's version and weights.

    Where that is not enough, or would strand fields that vary, the decoded cloud is coded anew.
    """
    file.opened.check_length()
    refuse_beyond(byte_limit(file.opened.size, None), file.header)
    header = file.header
    if request.geometry_only:
        header = replace(header, fields=(), fingerprints=header.fingerprints[:1])
    networks = matching(header, work.networks)
    tiles = [file.tile(index, fields=range(len(header.fields))) for index in range(len(header.tiles))]
    whole = EncodedFile(header, file.metadata(), tiles)
    budget = budget_of(request.bpp or 0, header.points) if tiles else whole.size
    # Invalid points are known only by a field, and a file of several scans is placed by one.
    dropped = {field.name for field in file.header.fields if request.geometry_only and header.exact_fields}
    stands_alone = dropped.isdisjoint((*INVALID_STATES, SCAN, CHUNK))
    if stands_alone and whole.size <= budget:
        return Encoded(whole, [])
    # It may be verified against the original or against the larger file, so it names neither.
    whole = replace(whole, header=replace(header, fingerprints=()))
    bare = replace(whole, tiles=[UntruncatedTile(tile).truncated(0) for tile in tiles])
    is_free = not header.fields or (not header.exact_fields and all(are_constant(tile.fields) for tile in tiles))
    if stands_alone and is_free and bare.size <= budget:
        untruncated = list(work.map("reading", _untruncated, ((tile, networks) for tile in tiles), len(tiles)))
        checksums = header.version > 2 and min(checksums_afforded(budget, budget - bare.size, len(tiles)), 1)

        def attempt(room: float) -> Attempt[EncodedFile]:
            cut = with_blank_checksums(truncate_to_fit(whole, untruncated, int(room)) or bare, checksums)
            return Attempt(cut, budget - cut.size, budget - cut.size)

        return Encoded(
            filled_in_by_decoding(search_budget(attempt, budget).result, replace(work, networks=networks)), []
        )
    # One tile at a time: what threads had used for decoding would stay with them while the encoder needs as much again.
    work = replace(work, networks=replace(networks, weight_set=work.networks.weight_set), most_threads=1)
    source = spooled(decode_source(file, work, Selection(fields=() if request.geometry_only else None)).source)
    recoded, notes = encode_source(source, request, work)
    if not header.exact_fields or header.promise == "error" or header.tolerances:
        recoded = replace(recoded, header=replace(recoded.header, fingerprints=()))
    return Encoded(recoded, notes)
