"""What the conformance files decode to, through the public interface alone.

formats/conformance/README.md describes the records. Run as a script, this checks the files that it is given.
"""

import hashlib
import json
import sys
import warnings
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import pccodec

CONFORMANCE = Path(__file__).parents[2] / "formats" / "conformance"
VERSION_1, VERSION_2, VERSION_3 = (CONFORMANCE / f"v{number}" for number in (1, 2, 3))
VALID = sorted(CONFORMANCE.glob("v*/valid/*.vpc"))
INVALID = sorted(CONFORMANCE.glob("v*/invalid/*.vpc"))
SMALL = [path for path in VALID if not path.name.startswith("large-")]
_SAMPLE = 8  # points of a shape that are recorded
_TOLERANCE = 1e-4  # of a shape's extent


def label(path):
    return f"{path.parents[1].name}-{path.stem}"


def digest(data):
    return hashlib.sha256(data).hexdigest()[:16]


def _layout(array):
    return f"{array.dtype.str[1:]} {'x'.join(map(str, array.shape))}"


def _array(array):
    return f"{_layout(array)} {digest(array.astype(array.dtype.newbyteorder('<')).tobytes())}"


def _value(value):
    if isinstance(value, dict):
        return {"dict": {name: _value(each) for name, each in value.items()}}
    if isinstance(value, list | tuple):
        return {type(value).__name__: list(map(_value, value))}
    if isinstance(value, np.ndarray | np.generic):
        return {"array" if isinstance(value, np.ndarray) else "scalar": _array(value)}
    return {"bytes": digest(value)} if isinstance(value, bytes) else value


def _metadata(metadata):
    """Its attributes by name, so that a record outlives additions to Metadata. Defaults are left out."""

    def element(table):
        columns = [[x.name, _array(x.values), x.lengths is not None and _array(x.lengths)] for x in table.properties]
        return [table.name, table.count, columns]

    def blobs(kept):
        return kept.format and [kept.format, list(map(digest, kept.parts))]

    axes = [[axis.name, axis.position, axis.type] for axis in metadata.axes]
    stated = {
        "comments": list(metadata.comments),
        "axes": axes != [["x", 0, ""], ["y", 1, ""], ["z", 2, ""]] and axes,
        "elements": [element(table) for table in metadata.elements],
        "elements_before_points": metadata.elements_before_points,
        "las_header": metadata.las_header and digest(metadata.las_header),
        "las_records": [
            [x.user_id, x.record_id, x.description, x.extended, digest(x.data)] for x in metadata.las_records
        ],
        "image_size": list(metadata.image_size),
        "viewpoint": list(metadata.viewpoint),
        "packed_colour": list(metadata.packed_colour),
        "scans": [[list(scan.pose), scan.is_spherical] for scan in metadata.scans],
        "scan_grids": list(map(list, metadata.scan_grids)),
        "e57": list(map(digest, metadata.e57)),
        "values": {name: _value(value) for name, value in metadata.values.items()},
        "indexing_values": list(metadata.indexing_values),
        "arrow": metadata.arrow and digest(metadata.arrow),
        "npy_types": list(map(list, metadata.npy_types)),
        "long_numbers": [[name, digest(numbers)] for name, numbers in metadata.long_numbers],
        "trailer": blobs(metadata.trailer),
        "origin": metadata.origin,
        "verbatim": blobs(metadata.verbatim),
    }
    return {name: value for name, value in stated.items() if value}


def _outline(xyz):
    """Points spread over the rows, then the mean, the least and the greatest of all."""
    xyz = xyz.astype(np.float64)
    return np.vstack([xyz[np.linspace(0, len(xyz) - 1, _SAMPLE).astype(int)], xyz.mean(0), xyz.min(0), xyz.max(0)])


def record_of(cloud, varies=False):
    """Points that are computed in floats which vary with the machine have an outline in place of a digest."""
    record = {
        "xyz": _layout(cloud.xyz) if varies else _array(cloud.xyz),
        "fields": [[name, _array(values)] for name, values in cloud.fields.items()],
        "metadata": _metadata(cloud.metadata),
        "outline": varies and _outline(cloud.xyz).tolist(),
    }
    return {key: value for key, value in record.items() if value}


def _bundled_weights(fingerprint):
    files = Path(pccodec.__file__).parent.rglob("*.safetensors")
    return next(path for path in files if digest(path.read_bytes()).startswith(fingerprint))


def decoded(path, options, device="cpu"):
    """The names, which only an archive or a recording can have, and the clouds."""
    if "weights" in options:
        options = options | {"weights": _bundled_weights(options["weights"])}
    if ("archive" in path.name or "recording" in path.name) and "box" not in options:
        archive = pccodec.Archive(path, device=device, **options)
        return archive.names and list(archive.names), list(archive)
    return None, [pccodec.decode(path, device=device, **options)]


def messages(path, **options):
    """A bag's, in order of time."""
    return [[x.topic, x.time, digest(x.data)] for x in pccodec.Archive(path, **options).messages()]


def restored(path):
    """Digests of the files that come back: a folder's, or the one whose suffix ends the name of an `original-` file."""
    with TemporaryDirectory() as scratch:
        folder = Path(scratch, "out")
        if "archive" in path.name:
            pccodec.Archive(path).restore(folder)
        else:
            folder.mkdir()
            pccodec.write(folder / path.stem.removeprefix("original-").replace("-", "."), pccodec.decode(path))
        found = {each.relative_to(folder).as_posix(): each for each in sorted(folder.rglob("*"))}
        return {name: _entry(each, "attributes" in path.name) for name, each in found.items()}


def _entry(path, with_attributes):
    if path.is_symlink():
        return {"link": str(path.readlink())}
    content, status = digest(path.read_bytes()) if path.is_file() else None, path.stat()
    return [content, status.st_mode & 0o777, status.st_mtime_ns] if with_attributes else content


@cache
def records(folder):
    return [json.loads(line) for line in (folder / "expected.jsonl").read_text().splitlines()]


def decodings(path):
    """A file's records: the whole of it first, then any previews and boxes."""
    found = [record for record in records(path.parents[1]) if record["file"] == path.name]
    assert found, f"{path.name} has no record"
    return found


def check_cloud(cloud, expected, where):
    found, expected = record_of(cloud, "outline" in expected), dict(expected)
    if outline := expected.pop("outline", None):
        last_place = np.spacing(np.abs(cloud.xyz).max())  # a lone point has no extent, and is rounded all the same
        tolerance = max(_TOLERANCE * np.ptp(outline, axis=0).max(), last_place)
        np.testing.assert_allclose(found.pop("outline"), outline, rtol=0, atol=tolerance, err_msg=where)
    assert found == expected, where


def use(name, data):
    """Whatever reaches the fault of an invalid file with this name."""
    if "packet" in name:
        receiver = pccodec.StreamDecoder()
        if "following" in name:
            receiver.decode((VERSION_2 / "frames/packet-message-0.vpc").read_bytes())
        receiver.decode_message(data)
    elif "recording" in name or "verified" in name:
        pccodec.verify(data)
    elif "archive" in name:
        list(pccodec.Archive(data))
    else:
        pccodec.decode(data, bpp=0.01 if "preview" in name else None)


def refusal(name, data):
    """Empty unless it is of the kind that the name says."""
    try:
        with warnings.catch_warnings(action="error"):
            use(name, data)
    except pccodec.PccodecError as error:
        kind = pccodec.UnsupportedError if name.startswith("unsupported") else pccodec.CorruptStreamError
        return str(error) if isinstance(error, kind) else ""
    return ""


def assert_same_arrays(arrays, cloud):
    """The points, and then as many of the fields as are given."""
    assert arrays and list(map(_array, arrays)) == list(map(_array, [cloud.xyz, *cloud.fields.values()]))[: len(arrays)]


def check_decoding(path, decoding, device="cpu"):
    names, clouds = decoded(path, decoding["options"], device)
    assert names == decoding.get("names"), path.name
    for index, (cloud, expected) in enumerate(zip(clouds, decoding["clouds"], strict=True)):
        check_cloud(cloud, expected, f"{path.name} {decoding['options']}, cloud {index}")
    if "restored" in decoding:
        assert restored(path) == decoding["restored"], path.name
    if "messages" in decoding:
        assert messages(path, **decoding["options"]) == decoding["messages"], path.name


def check(path, device="cpu"):
    for decoding in decodings(path):
        check_decoding(path, decoding, device)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        check(Path(name))
