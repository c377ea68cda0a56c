"""Make the conformance files of the version that the encoder writes, unless they exist: released ones never change.

PYTHONPATH=. python tests/make_conformance.py
"""

import json
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

from support import conformance, recording_conformance
from support.conformance import VERSION_2 as FOLDER
from support.conformance_makers import columns, containers, frames, gridded, invalid, invalid_scans, lossy, sensors

import pccodec
from pccodec.models.storage import bundled

RESTORED = ("original-", "archive-originals", "archive-folder.")


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        file.write(data)
    return path


def add_line(folder, record):
    with (folder / "expected.jsonl").open("a") as index:
        print(json.dumps(record, separators=(",", ":")), file=index)


def record(path, options):
    if "custom-weights" in path.name:
        options = options | {"weights": conformance.digest(bundled("cells", weight_set=0).read_bytes())[:8]}
    names, clouds = conformance.decoded(path, options)
    files = [path]
    if "archive" in path.name and not options and pccodec.info(path)["promise"] == "rate":
        files = map(pccodec.Archive(path).extract, range(len(clouds)))
    varying = [pccodec.info(file).get("mode") == "shape" or "spherical" in path.name for file in files]
    varying *= len(clouds) // len(varying)
    line = {"file": path.name, "options": options, "names": names}
    line["clouds"] = list(map(conformance.record_of, clouds, varying))
    line["restored"] = conformance.restored(path) if path.name.startswith(RESTORED) else None
    return {key: value for key, value in line.items() if value is not None}


def make_valid(makers):
    for name, data, *further in makers.valid():
        path = write(FOLDER / "valid" / f"{name}.vpc", data)
        for options in ({}, *further):
            add_line(FOLDER, record(path, options))


def make_frames():
    with TemporaryDirectory() as scratch:
        for name, made in frames.valid(Path(scratch)):
            files = {f"{name}.vpc": made} if type(made) is bytes else {f"{name}-{n}.vpc": x for n, x in enumerate(made)}
            for own, data in files.items():
                write(FOLDER / "frames" / own, data)
            add_line(FOLDER / "frames", {"files": list(files), **recording_conformance.outcome(list(files))})


def make_invalid(makers):
    for name, data, words in makers.invalid():
        if words not in (said := invalid.refusal(name, data)):
            raise SystemExit(f"{name} must be refused with {words!r}, not {said!r}")
        write(FOLDER / "invalid" / f"{name}.vpc", data)


def main():
    if FOLDER.exists():
        raise SystemExit(f"{FOLDER} exists")
    warnings.simplefilter("ignore", pccodec.FieldsLeftOutWarning)
    for makers in (containers, lossy, gridded, sensors, columns):
        make_valid(makers)
    make_frames()
    for makers in (invalid_scans, invalid):
        make_invalid(makers)


if __name__ == "__main__":
    main()
