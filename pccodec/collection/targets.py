"""Writing into a folder as tar does: never through a link, and with each file's permissions and time."""

import os
import stat
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import BinaryIO

from pccodec.errors import InputError
from pccodec.format.entries import FOLDER, LINK, FolderEntry, folders_above
from pccodec.format.names import numbered
from pccodec.format.sources import is_url
from pccodec.io.atomic import replacing

_LONGEST_STEP = 255  # bytes of a name within its folder, on all common file systems


def refuse_url(target: object) -> None:
    """Or s3://bucket/shards/ would become a folder called s3: on this machine, and pass for the real one."""
    if is_url(target):
        raise InputError(f"{target}: a URL can be read, but not written; write to this machine, and copy it there")


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot make this folder: {error.strerror}") from error


def refuse_clashes(files: Iterable[str], folders: Iterable[str] = ()) -> None:
    """No two `files` have one path, and none has a folder's. Links count as files."""
    files, folders = list(files), list(folders)
    taken = folders_above([*files, *folders]).union(folders)
    for name in files:
        if name in taken:
            raise InputError(f"two of its files need the path {name!r}; take them one by one with `cloud`")
        taken.add(name)


class Destination:
    """Making one checks every name, so that a refusal leaves nothing half restored.

    Write each file with `file` or `move_in`, and then call `finish`. `origin` is a path that is never replaced.
    """

    def __init__(self, folder: Path, entries: Mapping[str, FolderEntry], overwrite: bool, origin: object) -> None:
        self.folder, self._entries, self._overwrite = folder, entries, overwrite
        self._origin = Path(origin) if isinstance(origin, str | os.PathLike) and os.path.lexists(origin) else None
        self._made: set[str] = set()
        numbered(entries, plain=os.name == "nt")  # there, a backslash or a colon could lead out of the folder
        files = [name for name, entry in entries.items() if entry.kind != FOLDER]
        folders = sorted(folders_above(entries) | entries.keys() - set(files))
        refuse_clashes(files, folders)
        with self._naming():
            self._refuse_namesakes([*folders, *files])
            is_new = not folder.exists()
            for name in [*folders, *files]:
                if len(os.fsencode(name.rpartition("/")[2])) > _LONGEST_STEP:
                    raise InputError(f"{folder / name}: the name is too long for a file")
            for name in () if is_new else folders:  # parents first, so that none is looked for through a link
                if (mode := _mode_of(folder / name)) and not stat.S_ISDIR(mode):
                    what = "link" if stat.S_ISLNK(mode) else "file"
                    raise InputError(f"{folder / name}: a {what} is in the way of this folder")
            for name in () if is_new else files:
                self._refuse_replacing(folder / name)

    def _refuse_namesakes(self, names: Iterable[str]) -> None:
        """Some file systems take names that differ in case, or in how an accent is encoded, for one."""
        seen: dict[str, str] = {}
        for name in names:
            first = seen.setdefault(unicodedata.normalize("NFC", name.casefold()), name)
            if first != name and _folds_names(self.folder):
                raise InputError(f"{self.folder}: this file system cannot tell {first!r} from {name!r}")

    def _refuse_replacing(self, path: Path) -> None:
        if stat.S_ISDIR(mode := _mode_of(path)):
            raise InputError(f"{path}: a folder is in the way of this file")
        if mode and self._origin and path.exists() and path.samefile(self._origin):
            raise InputError(f"{path}: the output would replace the input; choose another folder")
        if mode and not self._overwrite:
            raise InputError(f"{path}: already exists; use -f to overwrite it")

    @contextmanager
    def _naming(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"{error.filename or self.folder}: cannot write: {error.strerror}") from error

    def _make(self, folder: str) -> None:
        """One with permissions of its own is private until `finish`, and open to us whatever they are."""
        if folder in self._made:
            return
        if not folder:
            make_folder(self.folder)
        else:
            self._make(folder.rpartition("/")[0])
            is_recorded = self._entries.get(folder, FolderEntry()).time is not None
            (self.folder / folder).mkdir(stat.S_IRWXU if is_recorded else 0o777, exist_ok=True)
            if is_recorded and not os.access(self.folder / folder, os.W_OK | os.X_OK):
                (self.folder / folder).chmod(stat.S_IRWXU)
        self._made.add(folder)

    def _cleared(self, name: str) -> Path:
        """Its path, with nothing there that a write would go through."""
        self._make(name.rpartition("/")[0])
        self._refuse_replacing(path := self.folder / name)
        if (mode := _mode_of(path)) and not stat.S_ISREG(mode):
            path.unlink()
        return path

    @contextmanager
    def file(self, name: str, added_suffix: str = "") -> Iterator[BinaryIO]:
        """It appears whole or not at all."""
        entry = self._entries[name]
        if added_suffix and name + added_suffix in self._entries:
            raise InputError(f"two of its files need the path {name + added_suffix!r}")
        with self._naming():
            with replacing(path := self._cleared(name + added_suffix), overwrite=True) as file:
                _set_mode(Path(file.name), entry)  # before any byte of a private file can be read
                yield file
            _set_time(path, entry)

    def move_in(self, name: str, draft: Path) -> None:
        """A file that was written elsewhere on the same file system."""
        with self._naming():
            _set_mode(draft, self._entries[name])
            _set_time(draft.replace(self._cleared(name)), self._entries[name])

    def finish(self) -> None:
        """Links come last, so that nothing is written through one. Then each folder's time can no longer change."""
        with self._naming():
            self._make("")
            for name, entry in self._entries.items():
                if entry.kind == FOLDER:
                    self._make(name)
                elif entry.kind == LINK:
                    (path := self._cleared(name)).unlink(missing_ok=True)
                    path.symlink_to(entry.link)
                    _set_time(path, entry)
            for name, entry in sorted(self._entries.items(), reverse=True):  # a folder after those in it
                if entry.kind == FOLDER and entry.time is not None:
                    set_mode_and_time(self.folder / name, entry)


def _mode_of(path: Path) -> int:
    """Of a link itself. 0 if nothing is there."""
    try:
        return path.lstat().st_mode
    except FileNotFoundError:
        return 0


def _folds_names(folder: Path) -> bool:
    nearest = next(each for each in (folder, *folder.absolute().parents) if each.is_dir())
    with NamedTemporaryFile(prefix=".pccodec-", suffix=".part", dir=nearest) as probe:
        return Path(nearest, Path(probe.name).name.upper()).exists()


def set_mode_and_time(path: Path, entry: FolderEntry) -> None:
    _set_mode(path, entry)
    _set_time(path, entry)


def _set_mode(path: Path, entry: FolderEntry) -> None:
    with suppress(OSError):  # not every file system has permissions
        if entry.time is not None:
            path.chmod(entry.mode)
        elif entry.mode & stat.S_IXUSR:
            mode = stat.S_IMODE(path.stat().st_mode)
            path.chmod(mode | (mode & 0o444) >> 2)  # for whoever may read it


def _set_time(path: Path, entry: FolderEntry) -> None:
    if entry.time is not None:
        with suppress(OSError, NotImplementedError):  # nor can every one hold every time, or a link's
            os.utime(path, ns=(entry.time, entry.time), follow_symlinks=entry.kind != LINK)
