"""What `pccodec decode` does with a file of many clouds: all of it, one of its files, or a box across its clouds."""

from dataclasses import dataclass, replace
from pathlib import Path

from pccodec.cli.console import Report
from pccodec.cli.decoded_cloud import DAMAGED, DecodeOptions, decode_one, format_name
from pccodec.cli.many import Job
from pccodec.cli.streams import PIPE, derived_name, is_folder, output
from pccodec.collection.folders import has_suffix
from pccodec.collection.reading import Reader
from pccodec.collection.region import joined_within
from pccodec.collection.restoring import RestoreOptions, names_a_folder, restore
from pccodec.collection.same_bytes import write_cloud
from pccodec.collection.targets import make_folder, set_mode_and_time
from pccodec.decoder.decoding import Selection
from pccodec.errors import InputError
from pccodec.io import COPC_SUFFIX, suffix_of


def restored_suffix(reader: Reader) -> str:
    """Empty if it is restored as a folder."""
    return f".{reader.bag}" if reader.bag not in ("", "folder") else ""


@dataclass(frozen=True)
class Unarchiving:
    reader: Reader
    source: str
    wanted: DecodeOptions
    force: bool
    report: Report

    def to(self, target: str | None) -> int:
        """Returns the exit status."""
        status = self._write(target)
        if self.reader.damage:
            self.report.complain(f"{self.source}: the file is damaged: {'; '.join(self.reader.damage)}")
        return DAMAGED if self.reader.damage else status

    def _write(self, target: str | None) -> int:
        reader, wanted, selection = self.reader, self.wanted, self.wanted.selection
        kind = "a recording" if reader.is_recorded else "an archive"
        if wanted.cloud is not None:
            return self._one(wanted.cloud, target)
        if selection.bpp or (selection.salvage and selection.is_partial):
            raise InputError(f"it is {kind}; --bpp and --salvage need one of its clouds, chosen with --cloud")
        if reader.bag and (selection.is_partial or wanted.suffix or wanted.ascii):
            raise InputError("it holds a bag; --box, --format and the like are for its clouds, chosen with --topic")
        is_apart = names_a_folder(target or ".") and target != PIPE if reader.is_recorded else is_folder(target or PIPE)
        is_copc = COPC_SUFFIX in (wanted.suffix, suffix_of(target or ""))
        if (selection.is_partial or is_copc) and not is_apart:
            return self._joined(target or derived_name(self.source, wanted.suffix_for(reader.header)))
        if reader.bag and wanted.is_clip and target is None:  # its own name would pass it off as the whole bag
            raise InputError("name the clip with -o, as in -o clip.mcap")
        target = target or derived_name(self.source, restored_suffix(reader))
        if target == PIPE:
            raise InputError(f"it is {kind}, which cannot go to a pipe; use -o, or choose a cloud with --cloud")
        if not reader.is_recorded and (Path(target).is_file() or (has_suffix(target) and not is_folder(target))):
            raise InputError("it is an archive; name a folder with -o, or one of its clouds with --cloud")
        if not reader.is_recorded and wanted.suffix:
            raise InputError("it is an archive, whose clouds keep the formats of their names; leave out --format")
        if Path(target).resolve() == Path(self.source).resolve():
            raise InputError("name a folder for its files with -o")
        options = RestoreOptions(self.force, self.source, selection, wanted.suffix or ".ply", wanted.ascii)
        points, summary, notes = restore(reader, target, options)
        is_part = wanted.is_clip or selection.is_partial
        self.report.summarise(self.source, target, points, reader.size, [summary, *notes, *reader.notes], is_part)
        return 0

    def _joined(self, target: str) -> int:
        name = format_name(target, self.wanted)
        with output(target, self.source, self.force, binary=not self.wanted.ascii) as file:
            joined = joined_within(self.reader, self.wanted.selection)
            notes = write_cloud(file, name, joined, self.wanted.ascii)
        self.report.summarise(self.source, target, joined.count, self.reader.size, notes, is_part=True)
        return 0

    def _one(self, key: str, target: str | None) -> int:
        """A name wins over an index that is spelled alike."""
        reader, catalogue, wanted = self.reader, self.reader.catalogue, self.wanted
        if reader.resolved(key) in reader.other_files:
            return self._stored(reader.resolved(key), self._place(key, target), 0)
        index = reader.index(int(key) if key.isdecimal() and key not in reader.indices else key)
        stored = catalogue.clouds.get(index)
        name = reader.file_name(index, wanted.suffix_for(reader.header))
        target = self._place(derived_name(name, wanted.suffix) if wanted.suffix else name, target)
        is_same_format = suffix_of(target) == suffix_of(name)
        is_as_it_was = is_same_format and not wanted.ascii and replace(wanted.selection, max_bytes=None) == Selection()
        if stored and is_as_it_was:
            return self._stored(name, target, stored.points)
        wanted = wanted._replace(ascii=wanted.ascii or (is_same_format and index in catalogue.ascii))
        coded = reader.opened(index)
        status = decode_one(coded, Job(self.source, target), wanted, self.force, reader.work, self.report)
        if is_as_it_was:
            self._as_in_the_folder(name, target)
        return status

    def _as_in_the_folder(self, name: str, target: str) -> None:
        if target != PIPE and Path(target).is_file() and (entry := self.reader.catalogue.entries.get(name)):
            set_mode_and_time(Path(target), entry)

    def _place(self, name: str, target: str | None) -> str:
        if target is not None and not is_folder(target):
            return target
        make_folder(Path(target or "."))
        place = str(Path(target or ".", Path(name).name))
        if Path(place).is_symlink():
            raise InputError(f"{place}: a link is in the way of this file")
        return f"./{place}" if place == PIPE else place

    def _stored(self, name: str, target: str, points: int) -> int:
        with output(target, self.source, self.force) as file:
            file.writelines(self.reader.stored_file(name))
        self._as_in_the_folder(name, target)
        self.report.summarise(self.source, target, points, self.reader.catalogue.files[name].size)
        return 0
