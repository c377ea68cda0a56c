"""A cloud from any file that holds one."""

import os
from collections.abc import Sequence

from pccodec import io
from pccodec.cloud.points import PointCloud
from pccodec.errors import naming
from pccodec.format.file import open_vpc
from pccodec.io.signatures import is_vpc


def read(path: str | os.PathLike[str], *, columns: str | Sequence[str] | None = None) -> PointCloud:
    """Read a whole file: one that `pccodec.io.read` takes, or a .vpc file under any name."""
    if not is_vpc(path):
        return io.read(path, columns=columns)
    from pccodec.decoder.decoding import decode_source, gathered  # slow to import
    from pccodec.work.tasks import work_on

    with naming(path):
        return gathered(decode_source(open_vpc(path), work_on("auto", None)).source)
