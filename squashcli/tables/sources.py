"""INPUT arguments become a list of files: paths, folders, globs, URLs or standard input."""

from __future__ import annotations

import contextlib
import fnmatch
import glob
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import fs

from squashcli.errors import DataError, UsageError, listing
from squashcli.reporting import Reporter

STDIN = "standard input"
PARQUET_SUFFIXES = (".parquet", ".pq", ".parq")
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_PARQUET_NAME = re.compile(r"\.(parquet(\.gzip|\.snappy)?|pq|parq)$", re.IGNORECASE)
_TABLE_NAME = re.compile(_PARQUET_NAME.pattern + r"|\.(csv|tsv|txt|dat|gz|bz2|zst)$", re.IGNORECASE)
WRONG_ENCODING = (
    "is not text in the expected encoding. Give the file's own with --encoding (cp1252 or utf-16,"
    " say); if it is compressed, name it .gz, .bz2 or .zst, or pipe it unpacked."
)
_LOCAL = fs.LocalFileSystem()


@dataclass(frozen=True)
class Source:
    name: str  # as messages show it
    path: str
    filesystem: fs.FileSystem | None  # None for a pipe, which can be read only once
    size: int | None = None
    modified: int | None = None
    partition: tuple[tuple[str, str | None], ...] = ()

    @property
    def is_parquet(self) -> bool:
        return bool(_PARQUET_NAME.search(self.path))

    @property
    def compression(self) -> str | None:
        return COMPRESSIONS.get(os.path.splitext(self.path)[1].lower())

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, fs.LocalFileSystem)

    def open_raw(self) -> pa.NativeFile:
        if self.filesystem is not None:
            return self.filesystem.open_input_file(self.path)
        if self.path == "-" and (sys.stdin is None or sys.stdin.isatty()):
            raise UsageError("nothing is piped to standard input.")
        return pa.PythonFile(sys.stdin.buffer if self.path == "-" else open(self.path, "rb"), "r")

    def check_unchanged(self) -> None:
        if self.filesystem is None:
            return
        info = self.filesystem.get_file_info(self.path)
        if info.type == fs.FileType.NotFound:
            raise DataError(f"{self.name} vanished while it was read.")
        if (info.size, info.mtime_ns) != (self.size, self.modified):
            raise DataError(f"{self.name} changed while it was read. Run again once it is whole.")


@contextlib.contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn the errors of the system and of pyarrow into ours, with the file's name."""
    try:
        yield
    except MemoryError:
        raise
    except UnicodeError:
        raise DataError(f"{name} {WRONG_ENCODING}") from None
    except (OSError, pa.ArrowException) as error:
        number = getattr(error, "errno", None)
        cause = os.strerror(number) if number else str(error).partition("\n")[0][:300]
        raise DataError(f"cannot read {name}: {cause}") from None


def find_sources(inputs: Sequence[str], reporter: Reporter) -> list[Source]:
    sources: dict[str, Source] = {}
    for given in inputs:
        with reading(_public(given)):
            found = _remote(given, reporter) if "://" in given else _local(given, reporter)
        if not found:
            raise DataError(f"{_public(given)}: no such file, or no table in it.")
        for source in found:
            identity = os.path.realpath(source.path) if source.is_local else source.name
            if identity in sources:
                raise UsageError(f"{source.name} is given twice; its rows would count double.")
            sources[identity] = source
    return list(sources.values())


def _public(url: str) -> str:
    """The URL without its keys and query, which must not reach a log."""
    return re.sub(r"://.*@", "://", url).partition("?")[0] if "://" in url else url


def _local(given: str, reporter: Reporter) -> list[Source]:
    if given == "-":
        return [Source(STDIN, "-", None)]
    # A name that exists is never a pattern: "loans [final].csv".
    names = [given] if os.path.exists(given) else _matches(given)
    found = []
    for name in names:
        path = os.path.abspath(name)
        if re.search("[\udc80-\udcff]", path):
            raise DataError(f"{name}: pyarrow opens only names in UTF-8. Rename it.")
        if os.path.isdir(path):
            for info in _listing(_LOCAL, path, reporter):
                inner = os.path.join(name, os.path.relpath(info.path, path))
                found.append(_source(inner, _LOCAL, info))
        elif os.path.isfile(path):
            found.append(_source(name, _LOCAL, _LOCAL.get_file_info(path)))
        else:
            found.append(Source(name, path, None))
    # `**` matches a folder and also the files in it.
    return list({source.path: source for source in found}.values())


def _matches(pattern: str) -> list[str]:
    """Without the markers, such as _SUCCESS, that writers leave beside their tables."""
    names = sorted(glob.glob(pattern, recursive=True))
    return [n for n in names if not re.fullmatch(r"_[^.=]*", os.path.basename(n))]


def _remote(url: str, reporter: Reporter) -> list[Source]:
    try:
        filesystem, path = fs.FileSystem.from_uri(url)
    except ValueError:  # pyarrow's message would repeat the URL, keys and all
        raise UsageError(
            f"{_public(url)} is not a URL that pyarrow can read. Check its scheme (s3, gs, abfs,"
            " hdfs, file) and options, and percent-encode odd characters."
        ) from None
    scheme, path = url.partition("://")[0], path.rstrip("/")
    if "*" in path:
        folder, depth = path[: path.index("*")].rpartition("/")[0], path.count("/") + 1
        infos = [
            info
            for info in _listing(filesystem, folder, reporter)
            if fnmatch.fnmatchcase(
                info.path if "**" in path else "/".join(info.path.split("/")[:depth]), path
            )
        ]
    elif (info := filesystem.get_file_info(path)).type == fs.FileType.Directory:
        infos = _listing(filesystem, path, reporter)
    else:
        infos = [info] if info.is_file else []
    return [_source(f"{scheme}://{info.path}", filesystem, info) for info in infos]


def _listing(filesystem: fs.FileSystem, folder: str, reporter: Reporter) -> list[fs.FileInfo]:
    """The tables below a folder. Names that start with _ or . are markers and partial files."""
    files = [
        info
        for info in filesystem.get_file_info(fs.FileSelector(folder, recursive=True))
        if info.is_file and not re.search(r"/(\.|_[^/=]*(/|$))", info.path[len(folder) :])
    ]
    if others := [info.base_name for info in files if not _TABLE_NAME.search(info.path)]:
        reporter.warn(f"not read, as the suffix is not that of a table: {listing(others)}.")
    return sorted((i for i in files if _TABLE_NAME.search(i.path)), key=lambda info: info.path)


def _source(name: str, filesystem: fs.FileSystem, info: fs.FileInfo) -> Source:
    partition: list[tuple[str, str | None]] = []
    for folder in reversed(info.path.split("/")[:-1]):
        key, equals, value = folder.partition("=")
        if not (key and equals):
            break
        is_null = value in ("", "__HIVE_DEFAULT_PARTITION__")
        partition.insert(0, (unquote(key), None if is_null else unquote(value)))
    return Source(name, info.path, filesystem, info.size, info.mtime_ns, tuple(partition))


def spooled(source: Source, stack: contextlib.ExitStack) -> Source:
    """A pipe as a temporary file, as a fit may read its table several times."""
    folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="squashcli-"))
    path = os.path.join(folder, os.path.basename(source.path))
    with reading(source.name), open(path, "wb") as file:
        shutil.copyfileobj(source.open_raw(), file, 1 << 20)
    info = _LOCAL.get_file_info(path)
    return Source(source.name, path, _LOCAL, info.size, info.mtime_ns)
