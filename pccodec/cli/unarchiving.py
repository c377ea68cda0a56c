"""What `pccodec decode` does with an archive: all of it, one of its files, or a box across its clouds."""

from dataclasses import dataclass, replace
from pathlib import Path

from pccodec.cli.console import Report
from pccodec.cli.decoding import DecodeOptions, decode_one, format_name
from pccodec.cli.many import Job
from pccodec.cli.streams import PIPE, derived_name, is_folder, output
from pccodec.collection.archive.folders import has_suffix, tallied
from pccodec.collection.archive.reading import Reader
from pccodec.collection.archive.region import clouds_within, joined_within
from pccodec.collection.archive.restoring import (
    file_name,
    make_folder,
    refuse_targets,
    restore,
    restore_cloud,
    restored_names,
)
from pccodec.collection.archive.same_bytes import write_cloud
from pccodec.decoder.decoding import Selection
from pccodec.errors import InputError
from pccodec.format.file import open_vpc
from pccodec.io import Source, suffix_of
from pccodec.work.tasks import Work


@dataclass(frozen=True)
class Unarchiving:
    reader: Reader
    source: str
    wanted: DecodeOptions
    force: bool
    work: Work
    report: Report

    def to(self, target: str | None) -> int:
        """Returns the exit status."""
        selection = self.wanted.selection
        if self.wanted.cloud is not None:
            return self._one(self.wanted.cloud, target)
        if selection.bpp or selection.salvage:
            raise InputError("it is an archive; --bpp and --salvage need one of its clouds, chosen with --cloud")
        if selection.box is not None and not (target and is_folder(target)):
            self._joined(target or derived_name(self.source, self.wanted.suffix_for(self.reader.file.shared.header)))
            return 0
        folder = target or derived_name(self.source, "")
        if folder == PIPE or Path(folder).is_file() or (has_suffix(folder) and not is_folder(folder)):
            raise InputError("it is an archive; name a folder with -o, or one of its clouds with --cloud")
        if self.wanted.suffix:
            raise InputError(
                "it is an archive, whose clouds come back in the formats of their names; leave out --format"
            )
        (self._whole if selection.box is None else self._apart)(Path(folder))
        return 0

    def _summarise(self, target: object, points: int, notes: list[str]) -> None:
        self.report.summarise(self.source, target, points, self.reader.file.opened.size, notes)

    def _whole(self, folder: Path) -> None:
        reader, ascii = self.reader, self.wanted.ascii
        notes = restore(
            reader, folder, overwrite=self.force, archive=self.source, ascii=ascii, progress=self.report.progress
        )
        self._summarise(folder, reader.file.head.points, [reader.file.catalogue.describe(len(reader.file)), *notes])

    def _joined(self, target: str) -> None:
        name = format_name(target, self.wanted)
        with output(target, self.source, self.force, binary=not self.wanted.ascii) as file:
            cloud = joined_within(self.reader, self.wanted.selection)
            notes = write_cloud(file, name, Source.of(cloud), self.wanted.ascii)
        self._summarise(target, len(cloud), notes)

    def _apart(self, folder: Path) -> None:
        names = restored_names(self.reader.names, len(self.reader.file), self.reader.file.catalogue)
        clouds = {names[index]: cloud for index, cloud in clouds_within(self.reader, self.wanted.selection)}
        refuse_targets(folder, clouds, self.force, self.source)
        make_folder(folder)
        notes = [
            restore_cloud(Source.of(x), folder / name, self.force, self.wanted.ascii)[1] for name, x in clouds.items()
        ]
        found = f"from {len(clouds):,} of {len(names):,} clouds"
        self._summarise(
            folder, sum(map(len, clouds.values())), [found, *tallied(note for own in notes for note in own)]
        )

    def _one(self, key: str, target: str | None) -> int:
        """A name wins over an index that is spelled alike."""
        reader, catalogue, wanted = self.reader, self.reader.file.catalogue, self.wanted
        if key in reader.other_files:
            return self._stored(key, self._place(key, target), 0)
        index = reader.index(int(key) if key.isdecimal() and key not in (reader.names or ()) else key)
        stored = catalogue.clouds.get(index)
        name = stored.name if stored else file_name(reader.names, len(reader.file), index)
        target = self._place(derived_name(name, wanted.suffix) if wanted.suffix else name, target)
        is_same_format = suffix_of(target) == suffix_of(name)
        if stored and is_same_format and not wanted.ascii and replace(wanted.selection, max_bytes=None) == Selection():
            return self._stored(name, target, stored.points)
        wanted = wanted._replace(ascii=wanted.ascii or (is_same_format and index in catalogue.ascii))
        coded = open_vpc(reader.cloud_file(index))
        return decode_one(coded, Job(self.source, target), wanted, self.force, self.work, self.report)

    def _place(self, name: str, target: str | None) -> str:
        if target is not None and not is_folder(target):
            return target
        make_folder(Path(target or "."))
        place = str(Path(target or ".", Path(name).name))
        return f"./{place}" if place == PIPE else place

    def _stored(self, name: str, target: str, points: int) -> int:
        with output(target, self.source, self.force) as file:
            file.writelines(self.reader.stored_file(name))
        self.report.summarise(self.source, target, points, self.reader.file.catalogue.files[name].size)
        return 0
