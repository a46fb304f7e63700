"""INPUT arguments become sources: paths, folders, globs, URLs, standard input, Python objects."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from urllib.parse import unquote

from pyarrow import fs

from squashcli.errors import DataError, UsageError, listing
from squashcli.reporting import Reporter
from squashcli.tables.formats.lakes import delta_sources, lake_at, refuse_lake
from squashcli.tables.sources.folders import Found, Listing, local_info
from squashcli.tables.sources.python_object import Given
from squashcli.tables.sources.source import LOCAL, STDIN, Source, reading
from squashcli.tables.sources.streams import object_source

_SUFFIXES = {
    "parquet": re.compile(r"(?i)\.(parquet(\.gzip|\.snappy)?|pq|parq)$"),
    "arrow": re.compile(r"(?i)\.(arrows?|feather|ipc)$"),
    "csv": re.compile(r"(?i)\.[ct]sv(\.(gz|bz2|zst))?$"),
}
_MAGIC = {b"PAR1": "parquet", b"ARROW1\0": "arrow", b"\xff\xff\xff\xff": "arrow"}
_MAYBE_TEXT = re.compile(r"(?i)\.(txt|dat|gz|bz2|zst)$")
# As Hive, Trino, Redshift and Spark name them: 000000_0, 0000_part_00, part-0.c000.
_NUMBERED = re.compile(r"[^.]*\d[^.]*(\.c?\d+)*")
_UNFINISHED = re.compile(r"(?i)\.(tmp|temp|crc|part|partial|_COPYING_|inprogress(\..*)?)$")
_NULL_KEYS = ("", "__HIVE_DEFAULT_PARTITION__", "NULL", "\\N")


def find_sources(
    inputs: Sequence[str], reporter: Reporter, format: str | None = None
) -> list[Source]:
    """`format` is that of the files whose names do not say."""
    finder = _Finder(reporter, format)
    sources: dict[str, Source] = {}
    for given in inputs:
        with reading(public(given)):
            found = finder.find(given)
        if not found:
            raise DataError(f"{public(given)}: no such file, or no table in it.")
        for source in found:
            identity = os.path.realpath(source.path) if source.is_local else source.name
            if identity in sources:
                raise UsageError(f"{source.name} is given twice; its rows would count double.")
            sources[identity] = source
    return list(sources.values())


def public(url: str) -> str:
    """The URL without its keys and query, which must not reach a log."""
    return re.sub(r"://.*@", "://", url).partition("?")[0] if "://" in url else url


def _named_format(path: str) -> str | None:
    return next((name for name, suffix in _SUFFIXES.items() if suffix.search(path)), None)


@dataclass
class _Finder:
    reporter: Reporter
    format: str | None
    _plain_folders: set[str] = field(default_factory=set)  # known to be in no lake

    def find(self, given: str) -> list[Source]:
        if isinstance(given, Given):
            return [object_source(given)]
        if given == "-":
            return [Source(STDIN, "-", None, format=self.format or "csv")]
        return self._url(given) if "://" in given else self._local(given)

    def _local(self, given: str) -> list[Source]:
        # A name that exists is never a pattern: "loans [final].csv".
        parts = given.split("/")
        depth = len(parts)
        if not os.path.lexists(given):
            depth = next((at for at, part in enumerate(parts) if glob.has_magic(part)), depth)
        shown = "/".join([*parts[:depth], ""]) if depth < len(parts) else given
        path, pattern = os.path.abspath(shown), list(filter(None, parts[depth:]))
        if os.path.isdir(path):
            return self._folder(LOCAL, path, os.path.join(shown, ""), pattern)
        if pattern or not os.path.lexists(path):
            return []
        info = local_info(path, given)
        if not info.is_file:
            return [Source(given, path, None, format=_named_format(path) or self.format or "csv")]
        self._refuse_lakes_above(LOCAL, os.path.realpath(path), "")
        return [self._source(given, LOCAL, info)]

    def _url(self, url: str) -> list[Source]:
        try:
            filesystem, path = fs.FileSystem.from_uri(url)
        except ValueError:  # pyarrow's message would repeat the URL, keys and all
            raise UsageError(
                f"{public(url)} is not a URL that pyarrow can read. Check its scheme (s3, gs, abfs,"
                " hdfs, file) and options, and percent-encode odd characters."
            ) from None
        scheme, parts = url.partition("://")[0] + "://", path.rstrip("/").split("/")
        depth = next((at for at, part in enumerate(parts) if "*" in part), len(parts))
        path = "/".join(parts[:depth])
        info = filesystem.get_file_info(path)
        if info.type == fs.FileType.Directory:
            return self._folder(filesystem, path, f"{scheme}{path}/", parts[depth:], url)
        if parts[depth:] or not info.is_file:
            return []
        self._refuse_lakes_above(filesystem, path, scheme)
        return [self._source(scheme + path, filesystem, info)]

    def _refuse_lakes_above(self, filesystem: fs.FileSystem, path: str, scheme: str) -> None:
        while (path := path.rpartition("/")[0]) and scheme + path not in self._plain_folders:
            refuse_lake(filesystem, path, scheme + path)
            self._plain_folders.add(scheme + path)

    def _folder(
        self,
        filesystem: fs.FileSystem,
        path: str,
        shown: str,
        pattern: list[str],
        url: str | None = None,
    ) -> list[Source]:
        if not pattern and lake_at(filesystem, path) == "Delta Lake":
            return delta_sources(filesystem, path, shown.rstrip("/"), url)
        if url:
            self._refuse_lakes_above(filesystem, path, url.partition("://")[0] + "://")
        else:
            self._refuse_lakes_above(filesystem, os.path.realpath(path), "")
        found = Listing(filesystem, path.rstrip("/"), shown, pattern, self.reporter).files()
        return [
            self._source(shown + "/".join(file.below), filesystem, file.info, len(file.below) - 1)
            if file.info.is_file
            else Source(
                shown + "/".join(file.below), file.info.path, None, format=self.format or "csv"
            )
            for file in self._tables(found, pattern)
        ]

    def _tables(self, found: list[Found], pattern: list[str]) -> list[Found]:
        """Pick tables by name, or else the files that a glob or --format vouches for."""

        def is_table(file: Found) -> bool:
            name = file.below[-1]
            is_numbered = bool(file.info.size and _NUMBERED.fullmatch(name))
            return bool(_named_format(name) or _MAYBE_TEXT.search(name) or is_numbered)

        def is_vouched_for(file: Found) -> bool:
            if _UNFINISHED.search(file.below[-1]) and not (
                pattern and _UNFINISHED.search(pattern[-1])
            ):
                return False
            return file.is_matched or bool(self.format and file.info.size)

        tables = list(filter(is_table, found)) or list(filter(is_vouched_for, found))
        taken = {file.below for file in tables}
        if others := [file.below[-1] for file in found if file.below not in taken]:
            hint = "" if tables else " If they are tables, pass --format."
            self.reporter.warn(
                f"not read, as the suffix is not that of a table: {listing(others)}.{hint}"
            )
        return tables

    def _source(
        self, name: str, filesystem: fs.FileSystem, info: fs.FileInfo, depth: int = 0
    ) -> Source:
        format = _named_format(info.path) or self.format
        if format is None and not _MAYBE_TEXT.search(info.path):
            with reading(name), filesystem.open_input_file(info.path) as file:
                start = file.read(8)
            format = next(
                (named for magic, named in _MAGIC.items() if start.startswith(magic)), None
            )
        partition = _partition(info.path, depth)
        return Source(
            name=name,
            path=info.path,
            filesystem=filesystem,
            size=info.size,
            modified=info.mtime_ns,
            partition=partition,
            format=format or "csv",
        )


def _partition(path: str, depth: int) -> tuple[tuple[str, str | None], ...]:
    """Take the keys of the `depth` listed folders, and of the key=value folders just above them."""
    partition: dict[str, str | None] = {}
    for height, folder in enumerate(reversed(path.split("/")[:-1])):
        key, equals, value = map(unquote, folder.partition("="))
        if key and equals:
            partition = {key: None if value in _NULL_KEYS else value} | partition
        elif height >= depth:
            break
    return tuple(partition.items())
