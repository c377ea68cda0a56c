"""Make the conformance files of the version that the encoder writes, with all the makers or with those named.

    PYTHONPATH=. python tests/make_conformance.py [--replace] [MAKER ...]

It only adds the files that are missing, unless it is told to replace them, which is for a version not yet released.
"""

import argparse
import json
import warnings
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from support import conformance, recording_conformance

import pccodec
from pccodec.format.header import NEWEST_VERSION

FOLDER = conformance.CONFORMANCE / f"v{NEWEST_VERSION}"
MAKERS = ("lossy", "scans", "lanes", "containers", "frames", "invalid")  # the last changes the others' files
RESTORED = ("original-", "archive-folder")


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def set_records(folder, new):
    """They take the place of any earlier ones for the same files."""

    def name(line):
        return line.get("file") or line["files"][0]

    index, names = folder / "expected.jsonl", set(map(name, new))
    kept = (
        [line for line in conformance.records.__wrapped__(folder) if name(line) not in names] if index.exists() else []
    )
    index.write_text("".join(json.dumps(x, separators=(",", ":")) + "\n" for x in sorted(kept + new, key=name)))


def record(path, options):
    names, clouds = conformance.decoded(path, options)
    files = [path] * len(clouds)
    if "archive" in path.name and "box" not in options:
        files = map(pccodec.Archive(path, **options).extract, range(len(clouds)))
    varying = ["shape" in path.name and pccodec.info(file)["mode"] == "shape" for file in files]
    line = {"file": path.name, "options": options, "names": names}
    line["clouds"] = list(map(conformance.record_of, clouds, varying))
    if path.name.startswith(RESTORED) and not options:
        line["restored"] = conformance.restored(path)
    return {key: value for key, value in line.items() if value is not None}


def make_valid(name, data, *further):
    path = write(FOLDER / "valid" / f"{name}.vpc", data)
    set_records(FOLDER, [record(path, options) for options in ({}, *further)])


def make_frames(name, made):
    files = {f"{name}.vpc": made} if type(made) is bytes else {f"{name}-{n}.vpc": x for n, x in enumerate(made)}
    for own, data in files.items():
        write((folder := FOLDER / "frames") / own, data)
    set_records(folder, [{"files": list(files), **recording_conformance.outcome(folder, list(files))}])


def make_damaged(name, data):
    path = write(FOLDER / "damaged" / f"{name}.vpc", data)
    with warnings.catch_warnings(action="ignore"):
        line = record(path, {"salvage": True})
        if "bag" in name:
            line["messages"] = conformance.messages(path, salvage=True)
    set_records(path.parent, [line])


def make_invalid(name, data, words):
    if words not in (said := conformance.refusal(name, data)):
        raise SystemExit(f"{name} must be refused with {words!r}, not {said!r}")
    write(FOLDER / "invalid" / f"{name}.vpc", data)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replace", action="store_true", help="only until the version is released")
    parser.add_argument("makers", nargs="*", metavar="MAKER", help=", ".join(MAKERS))
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    steps = {"valid": make_valid, "frames": make_frames, "damaged": make_damaged, "invalid": make_invalid}
    for maker in (import_module(f"support.conformance_makers.{name}") for name in options.makers or MAKERS):
        for kind in (kind for kind in steps if kind in vars(maker)):
            with TemporaryDirectory() as scratch:
                for name, *made in getattr(maker, kind)(Path(scratch)):
                    if options.replace or not any((FOLDER / kind / f"{name}{x}.vpc").exists() for x in ("", "-0")):
                        steps[kind](name, *made)


if __name__ == "__main__":
    main()
