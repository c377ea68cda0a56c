"""A PCD file's header, which pypcd4 parses."""

import re
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from pypcd4.pypcd4 import DEFAULT_VIEWPOINT, PCD_TYPE_TO_NUMPY_TYPE, MetaData

from pccodec.cloud.columns import check_distinct, comment_of, hash_comments
from pccodec.cloud.metadata import Metadata
from pccodec.errors import InputError

MAX_HEADER_BYTES = 1 << 20
PADDING = "pcd.padding"
_SIGNATURE = "# .PCD v0.7 - Point Cloud Data file format"
_DOUBLES = "# .PCD rows have the digits of float64 in:"  # though they are declared as float32, for PCL
_MAX_VALUES_A_POINT = 1 << 16


class PcdHeader(NamedTuple):
    text: bytes
    columns: list[tuple[str, np.dtype]]  # padding among them; a type has its column's shape
    points: int
    encoding: str
    metadata: Metadata

    @property
    def spans(self) -> list[tuple[int, int]]:
        """Where each column's bytes start and end in a row."""
        return list(pairwise(accumulate((dtype.itemsize for _, dtype in self.columns), initial=0)))

    @property
    def row(self) -> np.dtype:
        """Padding has no name in it."""
        named = [(name, dtype, at) for (name, dtype), (at, _) in zip(self.columns, self.spans) if name != PADDING]
        names, formats, places = map(list, zip(*named))
        return np.dtype({"names": names, "formats": formats, "offsets": places, "itemsize": self.spans[-1][1]})


def parse_header(start: bytes) -> PcdHeader:
    end = re.search(rb"^DATA[ \t]+\w+[ \t]*(\r?\n|\Z)", start, re.MULTILINE)
    if not end:
        raise InputError("not a PCD file: its header has no DATA line")
    text = start[: end.end()]
    lines = [line.decode("utf-8-sig", "surrogateescape").strip() for line in text.splitlines()]
    entries = {words[0]: words[1:] for words in map(str.split, lines) if words and words[0] != "VERSION"}
    # pypcd4 gives padding a random name, and insists on two lines that are optional before version 0.7.
    entries["FIELDS"] = [PADDING if name == "_" else name for name in entries.get("FIELDS", [])]
    entries.setdefault("COUNT", ["1"] * len(entries["FIELDS"]))
    if "0" in entries["COUNT"]:  # such a column has no values, and pypcd4 refuses it
        for key in ("FIELDS", "SIZE", "TYPE", "COUNT"):
            entries[key] = [word for word, count in zip(entries.get(key, ()), entries["COUNT"]) if count != "0"]
    entries.setdefault("WIDTH", entries.get("POINTS", []))
    doubles = [name for line in lines if line.startswith(_DOUBLES) for name in line.removeprefix(_DOUBLES).split()]
    try:
        header = MetaData.parse_header([" ".join([key, *words]) for key, words in entries.items()])
        if sum(header.count) > _MAX_VALUES_A_POINT or set(header.fields) <= {PADDING}:
            raise ValueError(f"a point needs between 3 and {_MAX_VALUES_A_POINT:,} values")
        columns = []
        for name, kind, size, width in zip(header.fields, header.type, header.size, header.count, strict=True):
            size = 8 if name in doubles and header.data.value == "ascii" else size
            base = np.dtype(PCD_TYPE_TO_NUMPY_TYPE[kind, size]).newbyteorder("<")
            columns.append((name, base if width == 1 else np.dtype((base, (width,)))))
    except (ValueError, KeyError, IndexError) as error:
        raise InputError(f"the PCD header is not valid: {' '.join(str(error).splitlines()[:3])}") from error
    check_distinct(name for name in header.fields if name != PADDING)
    is_image = header.height > 1 and header.width * header.height == header.points
    metadata = Metadata(
        comments=tuple(comment_of(line) for line in lines if line.startswith("#") and not line.startswith("# .PCD")),
        image_size=(header.width, header.height) if is_image else (),
        viewpoint=() if header.viewpoint == DEFAULT_VIEWPOINT else header.viewpoint,
    )
    return PcdHeader(text, columns, header.points, header.data.value, metadata)


def format_header(
    columns: list[tuple[str, np.dtype]], count: int, encoding: str, metadata: Metadata, as_floats: Sequence[str] = ()
) -> bytes:
    """Spelled as PCL spells it, so that most files need not keep their own. `as_floats` names doubles in ASCII."""
    fits_image = metadata.image_size and metadata.image_size[0] * metadata.image_size[1] == count
    width, height = metadata.image_size if fits_image else (count, 1)
    entries: dict[str, list] = {
        "VERSION": [0.7],
        "FIELDS": [name for name, _ in columns],
        "SIZE": [4 if name in as_floats else dtype.base.itemsize for name, dtype in columns],
        "TYPE": [dtype.base.kind.upper() for _, dtype in columns],
        "COUNT": [dtype.shape[0] if dtype.shape else 1 for _, dtype in columns],
        "WIDTH": [width],
        "HEIGHT": [height],
        "VIEWPOINT": [str(value).removesuffix(".0") for value in metadata.viewpoint or DEFAULT_VIEWPOINT],
        "POINTS": [count],
        "DATA": [encoding],
    }
    lines = [" ".join([key, *map(str, values)]) for key, values in entries.items()]
    remarks = [*hash_comments(metadata), *[" ".join([_DOUBLES, *as_floats])] * bool(as_floats)]
    return "\n".join([_SIGNATURE, *remarks, *lines, ""]).encode(errors="surrogateescape")
