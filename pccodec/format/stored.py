"""The files that an archive stores as they are: their bytes end to end, compressed in segments that unpack alone."""

from collections.abc import Callable, Iterator

from pccodec.errors import CorruptStreamError

SEGMENT_BYTES = 1 << 22
_LEVEL = 9  # of Zstandard. Higher ones gain a few percent at a tenth of the speed.


def compress(data: bytes) -> bytes:
    import zstandard

    return zstandard.compress(data, _LEVEL)


def decompress(data: bytes, most: int, what: str) -> bytes:
    """One Zstandard frame that states its size."""
    import zstandard

    try:
        if not 0 <= zstandard.frame_content_size(data) <= most:
            raise CorruptStreamError(f"{what} claims too many bytes")
        return zstandard.ZstdDecompressor().decompress(data, allow_extra_data=False)
    except zstandard.ZstdError as error:
        raise CorruptStreamError(f"{what} is damaged: {error}") from error


class StoredBytes:
    def __init__(self, packed_segment: Callable[[int], bytes], size: int) -> None:
        self._packed_segment, self._size = packed_segment, size
        self._latest = (-1, b"")

    def pieces(self, start: int, size: int) -> Iterator[bytes]:
        end = start + size
        while start < end:
            number, offset = divmod(start, SEGMENT_BYTES)
            piece = self._segment(number)[offset : offset + end - start]
            start += len(piece)
            yield piece

    def _segment(self, number: int) -> bytes:
        latest = self._latest  # read once, since another thread may replace it
        if latest[0] != number:
            size = min(SEGMENT_BYTES, self._size - number * SEGMENT_BYTES)
            data = decompress(self._packed_segment(number), size, "a segment of stored files")
            if len(data) != size:
                raise CorruptStreamError("a segment of stored files is too short")
            self._latest = latest = number, data
        return latest[1]
