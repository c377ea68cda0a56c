"""Count the files under some folders that come back byte for byte from lossless coding, in their own format.

ASCII PLY and PCD files are written with `ascii=True`.
"""

import argparse
import filecmp
import re
import tempfile
import time
from collections import Counter
from pathlib import Path

import pccodec
from pccodec import io
from pccodec.cloud.metadata_bytes import pack_metadata, unpack_metadata


def kind_of(path: Path) -> str:
    with path.open("rb") as file:
        start = file.read(1 << 12)
    return io.suffix_of(path) + (" (ASCII)" if re.search(rb"(format|DATA)\s+ascii", start) else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--no-codec", action="store_true", help="only pack the metadata: much quicker")
    given = parser.parse_args()
    paths = sorted(path for folder in given.folders for path in folder.rglob("*"))
    tried, identical = Counter(), Counter()
    for path in (path for path in paths if path.suffix.lower() in io.READ_SUFFIXES):
        kind = kind_of(path)
        tried[kind] += 1
        try:
            with tempfile.TemporaryDirectory() as scratch:
                began, cloud = time.process_time(), pccodec.read(path)
                reading, packed = time.process_time() - began, pack_metadata(cloud.metadata)
                cloud.metadata = unpack_metadata(packed)
                cloud = cloud if given.no_codec else pccodec.decode(pccodec.encode(path, fast=True))
                began, notes = (
                    time.process_time(),
                    pccodec.write(Path(scratch, path.name), cloud, ascii="ASCII" in kind),
                )
                writing, same = time.process_time() - began, filecmp.cmp(path, Path(scratch, path.name), False)
        except pccodec.PccodecError as error:
            print(f"refused    {error}")
            continue
        identical[kind] += same
        print(
            f"{'identical' if same else 'differs':10} {path.name:40} metadata {len(packed):6,} B,"
            f" read {reading * 1e3:4.0f} ms, write {writing * 1e3:4.0f} ms  {'; '.join(notes)}"
        )
    for kind in sorted(tried):
        print(f"{kind:14} {identical[kind]} of {tried[kind]} identical")


if __name__ == "__main__":
    main()
