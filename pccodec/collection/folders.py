"""What is in a folder."""

import os
import posixpath
import stat
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from pccodec.encoder.left_out import Caution, FieldsNote
from pccodec.errors import InputError
from pccodec.format.entries import FILE, FOLDER, LINK, PERMISSIONS, FolderEntry, empty_folders
from pccodec.format.wording import plural, some_of
from pccodec.io import READ_SUFFIXES


@dataclass
class Listing:
    files: dict[str, str] = field(default_factory=dict)  # paths, by their names within the folder
    entries: dict[str, FolderEntry] = field(default_factory=dict)  # of those, and of the folders and links
    excluded: list[str] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)  # what no archive can hold, each with the reason
    output: str = ""  # the name of what is being written, if it lies in the folder
    sources: list[str] = field(default_factory=list)  # the files and folders that were given

    @property
    def folders(self) -> list[str]:
        """The empty ones."""
        return empty_folders(self.entries)

    @property
    def notes(self) -> list[str]:
        passed_over = self.passed_over + [f"{self.output} (the archive itself)"] * bool(self.output)
        notes: list[str] = [Caution(f"passed over {', '.join(passed_over)}")] * bool(passed_over)
        return notes + [f"excluded {some_of(self.excluded)}"] * bool(self.excluded)


def tallied(notes: Iterable[str], noun: str = "cloud") -> list[str]:
    """The commonest of the clouds' notes, for one line."""
    counts = Counter(notes)
    first = sorted(counts.most_common(), key=lambda each: not isinstance(each[0], FieldsNote))[:4]
    shown = [type(note)(f"{note} in {plural(count, noun)}") for note, count in first]
    return shown + [f"{len(counts) - len(shown):,} more such notes"] * (len(counts) > len(shown))


def has_suffix(name: str, suffixes: Sequence[str] = READ_SUFFIXES) -> bool:
    return posixpath.splitext(name)[1].lower() in suffixes


def is_hidden(name: str) -> bool:
    return name.startswith(".") or "/." in name


def matches(name: str, patterns: Iterable[str]) -> bool:
    """Whether a pattern names it or a folder above it. A folder's `name` ends in /, as may a pattern for folders."""
    bare = name.removesuffix("/")
    forms = [bare, f"/{bare}", bare.rpartition("/")[2]]
    forms += [f"{form}/" for form in forms if name != bare]
    own = (pattern.removeprefix("./") for pattern in patterns)
    if any(form == pattern or fnmatchcase(form, pattern) for pattern in own for form in forms):
        return True
    return "/" in bare and matches(bare.rpartition("/")[0] + "/", patterns)


def patterns_in(given: str | Iterable[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


def list_inputs(
    sources: Iterable[str | os.PathLike[str]],
    exclude: str | Iterable[str] = (),
    output: object = None,
    *,
    keep_links: bool = False,
) -> Listing:
    """Files under their own names, and what folders hold at any depth, in order of name.

    Links are followed. With `keep_links`, only those are that would otherwise leave data behind: the others, which
    lead nowhere, to a folder above them, or to something else that is listed, are listed as links.
    `output` may be the path of what is being written, which is no part of a folder that it lies in.
    """
    walk = _Walk(patterns_in(exclude), output, keep_links)
    walk.listing.sources = list(dict.fromkeys(os.fspath(source) for source in sources))
    for source in walk.listing.sources:
        try:
            if stat.S_ISDIR((status := Path(source).stat()).st_mode):  # which refuses one that is not there
                walk.add_folder(source)
            elif not walk.excludes(Path(source).name):
                walk.add(Path(source).name, source, _entry(FILE, status))
        except OSError as error:
            raise InputError(f"{error.filename}: {error.strerror}") from error
    return walk.listing


def _entry(kind: str, status: os.stat_result, link: str = "") -> FolderEntry:
    return FolderEntry(kind, status.st_mode & PERMISSIONS, status.st_mtime_ns, link)


class _Walk:
    def __init__(self, patterns: Sequence[str], output: object, keep_links: bool) -> None:
        self._output = Path(output).resolve() if isinstance(output, str | os.PathLike) else None
        self.listing, self._patterns, self._keep_links = Listing(), patterns, keep_links

    def excludes(self, name: str) -> bool:
        if is_excluded := bool(self._patterns) and matches(name, self._patterns):
            self.listing.excluded.append(name)
        return is_excluded

    def add(self, name: str, path: str, entry: FolderEntry) -> None:
        earlier = self.listing.entries.setdefault(name, entry)
        if (earlier.kind, earlier.link) != (entry.kind, entry.link) or (
            entry.kind == FILE and self.listing.files.setdefault(name, path) != path
        ):
            raise InputError(f"two files are called {name!r}")

    def add_folder(self, root: str) -> None:
        found: list[tuple[str, str, FolderEntry]] = []
        waiting: list[tuple[str, str, tuple[Path, ...]]] = [("", str(Path(root)), (Path(root).resolve(),))]
        while waiting:
            prefix, folder, chain = waiting.pop()
            output = self._output.name if self._output and self._output.parent == chain[-1] else None
            for each in sorted(os.scandir(folder), key=lambda each: each.name):
                name, path = prefix + each.name, each.path.removeprefix("./")
                probe = Path(path) if each.is_symlink() else each  # a path takes a circle of links for a broken one
                if self.excludes(name + "/" * probe.is_dir()):
                    continue
                real = Path(path).resolve() if probe.is_dir() else None
                is_loop = real in chain or (real and each.is_symlink() and _holds_any(real, chain))
                if each.name == output:
                    self.listing.output = name
                elif each.is_symlink() and self._keep_links and (is_loop or self._loses_nothing(root, name)):
                    found.append((name, path, _entry(LINK, each.stat(follow_symlinks=False), _spelling(path))))
                elif probe.is_file():
                    found.append((name, path, _entry(FILE, each.stat())))
                elif is_loop:
                    self.listing.passed_over.append(f"{name} (a link to a folder that holds it)")
                elif real:
                    found.append((name, path, _entry(FOLDER, each.stat())))
                    waiting.append((f"{name}/", path, (*chain, real)))
                else:
                    reason = "not a regular file" if Path(path).exists() else "a broken link"
                    self.listing.passed_over.append(f"{name} ({reason})")
        for own in sorted(found):
            self.add(*own)

    def _loses_nothing(self, root: str, name: str) -> bool:
        """Whether a link is broken, or will lead to the same thing in a copy of the folder."""
        if not (link := Path(root, name)).exists():
            return True
        inner = led_to(name, _spelling(link))
        if inner is None or matches(inner + "/" * link.is_dir(), self._patterns):
            return False
        return Path(root, inner).exists() and Path(root, inner).samefile(link)


def _spelling(link: str | Path) -> str:
    return os.readlink(link)  # noqa: PTH115 (a Path would tidy it)


def led_to(name: str, link: str) -> str | None:
    """The name that a link called `name` points to, unless that is outside the folder."""
    inner = posixpath.normpath(posixpath.join(posixpath.dirname(name), link))
    return None if inner.partition("/")[0] in ("", "..") else inner


def _holds_any(folder: Path, others: Iterable[Path]) -> bool:
    return any(other.is_relative_to(folder) for other in others)
