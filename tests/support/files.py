"""A file's way through a .vpc file's metadata, without the cost of coding its points."""

from pccodec import PointCloud, io
from pccodec.cloud.metadata_bytes import pack_metadata, unpack_metadata


def restored(path, **options):
    cloud = io.read(path, **options)
    return PointCloud(cloud.xyz, cloud.fields, unpack_metadata(pack_metadata(cloud.metadata)))


def rewritten(path, data=None, **options):
    """The bytes of the file at `path`, which gets `data` first, once it is read and written in small chunks."""
    if data is not None:
        path.write_bytes(data)
    source, out = io.Source.of(restored(path, **options)), path.with_name(f"again-{path.name}")
    with out.open("wb") as file:
        chunks = source.chunks(source.count // 3 + 1)
        assert io.write_chunks(file, io.suffix_of(out), source.template, source.count, chunks) == []
    return out.read_bytes()
