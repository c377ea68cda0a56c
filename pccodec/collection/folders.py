"""What is in a folder."""

import os
import stat
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from pccodec.encoder.left_out import names_fields
from pccodec.errors import InputError
from pccodec.io import READ_SUFFIXES

_MOST_NAMED = 8


@dataclass
class Listing:
    files: dict[str, str] = field(default_factory=dict)  # paths, by their names within the folder
    folders: list[str] = field(default_factory=list)  # the empty ones
    excluded: list[str] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)  # what no archive can hold, each with the reason

    @property
    def notes(self) -> list[str]:
        notes = [f"passed over {', '.join(self.passed_over)}"] if self.passed_over else []
        return notes + [f"excluded {some_of(self.excluded)}"] * bool(self.excluded)


def some_of(names: Sequence[str], most: int = _MOST_NAMED) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def tallied(notes: Iterable[str]) -> list[str]:
    """The commonest of the clouds' notes, for one line."""
    counts = Counter(notes)
    first = sorted(counts.most_common(), key=lambda each: not names_fields(each[0]))[:4]
    shown = [f"{note} in {count:,} cloud{'s' * (count > 1)}" for note, count in first]
    return shown + [f"{len(counts) - len(shown):,} more such notes"] * (len(counts) > len(shown))


def has_suffix(name: str, suffixes: Sequence[str] = READ_SUFFIXES) -> bool:
    return PurePosixPath(name).suffix.lower() in suffixes


def is_hidden(name: str) -> bool:
    return name.startswith(".") or "/." in name


def list_inputs(
    sources: Iterable[str | os.PathLike[str]], exclude: str | Iterable[str] = (), archive: object = None
) -> Listing:
    """Files under their own names, and what folders hold at any depth, in order of name. Links are followed.

    `archive` may be the path of the archive itself, which is no part of a folder that it lies in.
    """
    walk = _Walk([exclude] if isinstance(exclude, str) else list(exclude or ()), archive)
    for source in dict.fromkeys(os.fspath(each) for each in sources):
        try:
            if stat.S_ISDIR(Path(source).stat().st_mode):  # which refuses one that is not there
                walk.add_folder(source)
            elif not walk.excludes(Path(source).name, is_folder=False):
                walk.add_file(Path(source).name, source)
        except OSError as error:
            raise InputError(f"{error.filename}: {error.strerror}") from error
    return walk.listing


class _Walk:
    def __init__(self, patterns: Sequence[str], archive: object) -> None:
        self._archive = Path(archive).resolve() if isinstance(archive, str | os.PathLike) else None
        self.listing, self._patterns = Listing(), [pattern.removeprefix("./") for pattern in patterns]

    def excludes(self, name: str, *, is_folder: bool) -> bool:
        """A pattern is held against the whole name and its last step. One that ends in / is for folders only."""
        forms = [name, f"/{name}", name.rpartition("/")[2]]
        forms += [f"{form}/" for form in forms if is_folder]
        if any(form == pattern or fnmatchcase(form, pattern) for pattern in self._patterns for form in forms):
            self.listing.excluded.append(name + "/" * is_folder)
            return True
        return False

    def add_file(self, name: str, path: str) -> None:
        if self.listing.files.setdefault(name, path) != path:
            raise InputError(f"two files are called {name!r}")

    def add_folder(self, root: str) -> None:
        found: list[tuple[str, str]] = []
        waiting: list[tuple[str, str, tuple[Path, ...]]] = [("", root, (Path(root).resolve(),))]
        while waiting:
            prefix, folder, chain = waiting.pop()
            before = len(found) + len(waiting)
            for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
                name, path = prefix + entry.name, Path(entry.path)
                is_folder = path.is_dir()
                if self.excludes(name, is_folder=is_folder):
                    continue
                if chain[-1] / entry.name == self._archive:
                    self.listing.passed_over.append(f"{name} (the archive itself)")
                elif path.is_file():
                    found.append((name, str(path)))
                elif not is_folder:
                    reason = "not a regular file" if path.exists() else "a broken link"
                    self.listing.passed_over.append(f"{name} ({reason})")
                elif (real := path.resolve()) in chain or (entry.is_symlink() and _holds_any(real, chain)):
                    self.listing.passed_over.append(f"{name} (a link to a folder that holds it)")
                else:
                    waiting.append((f"{name}/", entry.path, (*chain, real)))
            if prefix and len(found) + len(waiting) == before and prefix[:-1] not in self.listing.folders:
                self.listing.folders.append(prefix[:-1])
        for name, file in sorted(found):
            self.add_file(name, file)


def _holds_any(folder: Path, others: Iterable[Path]) -> bool:
    return any(other.is_relative_to(folder) for other in others)
