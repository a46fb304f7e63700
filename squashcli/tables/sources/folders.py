"""The files below a folder or of a glob, on any filesystem: all the live ones, or an error."""

from __future__ import annotations

import collections
import fnmatch
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pyarrow import fs

from squashcli.errors import DataError
from squashcli.reporting import Reporter
from squashcli.tables.formats.lakes import MARKS, refuse_lake
from squashcli.tables.sources.source import LOCAL, reading

_HIDDEN = re.compile(r"\.|_[^=]*$")  # markers and unfinished files, as Hadoop's tools have it


class Entry(NamedTuple):
    name: str
    is_folder: bool
    info: fs.FileInfo | None = None


class Found(NamedTuple):
    info: fs.FileInfo
    below: tuple[str, ...]  # its path from the base
    is_matched: bool  # by the pattern itself, and not as a file in a folder


@dataclass
class Listing:
    filesystem: fs.FileSystem
    base: str
    shown: str  # the base as messages show it, up to the next name
    pattern: Sequence[str]  # one for each level below the base
    reporter: Reporter
    _stored: dict[str, dict[str, Entry]] = field(default_factory=dict)

    def files(self) -> list[Found]:
        if not isinstance(self.filesystem, fs.LocalFileSystem):
            self._stored = self._list_store()
        return list(self._walk((), self._with_skips({0}), ()))

    def _list_store(self) -> dict[str, dict[str, Entry]]:
        """List all at once, as a request for each folder would be slow."""
        folders: dict[str, dict[str, Entry]] = collections.defaultdict(dict)
        for info in self.filesystem.get_file_info(fs.FileSelector(self.base, recursive=True)):
            path, entry = info.path.rstrip("/"), (not info.is_file, info)
            while len(path) > len(self.base):
                path, _, name = path.rpartition("/")
                folders[path][name + "/" * entry[0]] = Entry(name, *entry)
                entry = True, None
        return folders

    def _entries(self, folder: str) -> list[Entry]:
        if not isinstance(self.filesystem, fs.LocalFileSystem):
            return list(self._stored.get(folder, {}).values())
        with os.scandir(folder) as entries:
            return [Entry(entry.name, entry.is_dir()) for entry in entries]

    def _with_skips(self, levels: set[int]) -> set[int]:
        """`**` also stands for no folder at all."""
        for level, pattern in enumerate(self.pattern):
            if level in levels and pattern == "**":
                levels.add(level + 1)
        return levels

    def _next(self, levels: set[int], name: str) -> set[int]:
        """The levels of the pattern that a path is at, once it has taken this name too."""
        following = set()
        for level in levels:
            pattern = self.pattern[level] if level < len(self.pattern) else "**"
            is_seen = not _HIDDEN.match(name) or pattern[0] in "._"
            if is_seen and fnmatch.fnmatchcase(name, pattern):
                following.add(level if pattern == "**" else level + 1)
        return self._with_skips(following)

    def _walk(
        self, below: tuple[str, ...], levels: set[int], above: tuple[str, ...]
    ) -> Iterator[Found]:
        folder, shown = "/".join((self.base, *below)), self.shown + "/".join(below)
        real, end = folder if self._stored else os.path.realpath(folder), len(self.pattern)
        if real in above:
            raise DataError(f"{shown} is a link to a folder above it.")
        with reading(shown or "."):
            entries = sorted(self._entries(folder or "/"), key=lambda e: e.name + "/" * e.is_folder)
        if any(entry.is_folder and entry.name in MARKS for entry in entries):
            refuse_lake(self.filesystem, folder, shown or ".")
        for name, is_folder, info in entries:
            path, following = (*below, name), self._next(levels, name)
            if not following:
                self._remark(name, is_folder, levels, self.shown + "/".join(path))
            elif is_folder:
                yield from self._walk(path, following, (*above, real))
            elif end in following or not (info or os.path.exists(f"{folder}/{name}")):
                info = info or local_info(f"{folder}/{name}", self.shown + "/".join(path))
                is_matched = end - 1 in levels and self.pattern[-1] != "**"
                yield Found(info, path, is_matched and fnmatch.fnmatchcase(name, self.pattern[-1]))

    def _remark(self, name: str, is_folder: bool, levels: set[int], shown: str) -> None:
        if name == "_temporary" and is_folder:
            self.reporter.warn(f"{shown} is not read. The job that writes here may be unfinished.")
        elif name == "_spark_metadata":
            self.reporter.warn(f"{shown} is not read, so files of failed batches count too.")
        elif re.fullmatch(r"(?i)_.*\.(parquet|csv|tsv)(\.\w+)?", name) and self._next(
            levels, f"a{name}"
        ):
            self.reporter.warn(
                f"{shown} is not read, as its name starts with _. To read it, name it."
            )


def local_info(path: str, name: str) -> fs.FileInfo:
    if re.search("[\udc80-\udcff]", path):
        raise DataError(f"{name}: pyarrow opens only names in UTF-8. Rename it.")
    with reading(name):
        info = LOCAL.get_file_info(path)
    if info.type == fs.FileType.NotFound:
        cause = "is a link to nothing" if os.path.islink(path) else "vanished while it was listed"
        raise DataError(f"{name} {cause}, so rows may be lacking.")
    return info
