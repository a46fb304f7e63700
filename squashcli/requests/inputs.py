"""A command's input: its files, and what kind they are."""

from __future__ import annotations

import contextlib
import dataclasses
from dataclasses import dataclass

from squashcli.columns.roles import Roles
from squashcli.errors import DataError, UsageError
from squashcli.files.metadata import read_footer
from squashcli.files.squash import read_squash_record
from squashcli.numerics.parallel import core_count
from squashcli.options.table import Settings
from squashcli.reporting import Reporter
from squashcli.requests.outputs import check_outputs, query_folder
from squashcli.squashing.record import SquashRecord
from squashcli.tables.opening import FORMATS, seekable, spooled
from squashcli.tables.output.writers import TABLE_SUFFIXES
from squashcli.tables.schema.dialect import Dialect
from squashcli.tables.sources.paths import find_sources
from squashcli.tables.sources.source import Source
from squashcli.tables.sources.streams import may_reorder, query_source
from squashcli.tables.table import Table

_TABLES = {None, "moments", "squash", "holdout", "predictions"}  # the kinds that hold rows


@dataclass(frozen=True)
class Input:
    sources: list[Source]
    kinds: frozenset[str | None]  # of the files; None for one that squashcli did not write
    squashes: dict[str, SquashRecord]  # by the file's name
    # Those opened so far, as each of several models opens the input for itself.
    tables: dict[Dialect, Table] = dataclasses.field(
        default_factory=dict, init=False, compare=False
    )

    @property
    def name(self) -> str:
        return self.sources[0].name

    @property
    def is_moments(self) -> bool:
        return "moments" in self.kinds

    @property
    def is_csv(self) -> bool:
        return any(source.format == "csv" for source in self.sources)

    @property
    def made_with(self) -> Roles | None:
        """The roles of the table from which the first squash came."""
        return next((record.roles for record in self.squashes.values()), None)

    def rereadable(self, stack: contextlib.ExitStack) -> Input:
        sources = [s if s.can_reread else spooled(s, stack) for s in self.sources]
        return dataclasses.replace(self, sources=sources)


def find_input(
    settings: Settings, reporter: Reporter, suffixes: tuple[str, ...] = TABLE_SUFFIXES
) -> Input:
    """The outputs are checked too, and must end in one of `suffixes`."""
    sources = _sources(settings, reporter)
    check_outputs(settings, sources, suffixes)
    return _identified(sources, settings)


def find_reference(path: str, settings: Settings, reporter: Reporter) -> Input:
    """The files of --against."""
    sources = find_sources([path], reporter)
    check_outputs(settings, sources)
    return _identified(sources, settings)


def _sources(settings: Settings, reporter: Reporter) -> list[Source]:
    if settings.query is not None:
        settings.refuse(("format",), "with --query")
        is_drawn = settings.holdout or settings.command in ("moments", "squash", "compare")
        if is_drawn and may_reorder(settings.query):
            reporter.warn(
                "the rows of this --query have no fixed order, so the same --seed may draw others"
                " next time. To repeat a run, end the query with ORDER BY a unique key."
            )
        return [query_source(settings.query, core_count(settings.threads), query_folder(settings))]
    sources = find_sources(settings.input, reporter, settings.format)
    for source in sources:
        if settings.format not in (None, source.format):
            settings.refuse(("format",), f"with {source.name}, which is {FORMATS[source.format]}")
    return sources


def _identified(sources: list[Source], settings: Settings) -> Input:
    """A mix of moments files and tables is refused."""
    if settings.scheduler and any(s.is_parquet and not s.can_reread for s in sources):
        raise UsageError("--scheduler cannot be used with Parquet from a pipe.")
    sources = list(map(seekable, sources))
    kinds, squashes = {}, {}
    for source in sources:
        footer = read_footer(source)
        kinds[footer.kind if footer else None] = source.name
        if footer and footer.kind == "squash":
            squashes[source.name] = read_squash_record(footer)
    if "moments" in kinds and len(kinds) > 1:
        other = next(name for kind, name in kinds.items() if kind != "moments")
        raise UsageError(f"{kinds['moments']} is a moments file and {other} is not. Give one kind.")
    for kind in kinds.keys() - _TABLES:
        raise DataError(f"{kinds[kind]} is a {kind} file, not a table or a moments file.")
    return Input(sources, frozenset(kinds), squashes)
