"""The moments file: the pool as Parquet rows, and the sums in its footer."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pyarrow as pa

from squashcli.columns.frame import read_frame
from squashcli.columns.roles import Roles
from squashcli.errors import DataError, listing
from squashcli.files.holdout import holdout_to_json, read_holdout
from squashcli.files.metadata import Footer, damage_check, footer_metadata, require_footer
from squashcli.files.packing import pack, unpack
from squashcli.reporting import Reporter
from squashcli.sums.bands import EXACT, Bands
from squashcli.sums.exact import POWERS, LevelSums, Sums
from squashcli.sums.merging import merge_moments
from squashcli.sums.moments import Moments
from squashcli.sums.pool import Pool
from squashcli.sums.provenance import FileRead
from squashcli.tables.formats.parquet.file import read_parquet
from squashcli.tables.output.writers import Destination, write_table
from squashcli.tables.sources.source import Source

_VECTORS = ("rows", "centre", "low", "high", "gram")


def pool_table(pool: Pool) -> pa.Table:
    """The pool's rows, then the pilot's residuals, the keys and the inclusion probabilities,
    under names that no column has."""
    rows = pool.rows
    pilots = [("squash_pilot", values) for values in pool.pilot.values()]
    for name, values in (*pilots, ("squash_key", pool.keys), ("squash_chance", pool.inclusion)):
        while name in rows.column_names:
            name += "_"
        rows = rows.append_column(name, pa.array(values))
    return rows


def write_moments(path: Destination, moments: Moments, summary: dict[str, Any]) -> None:
    sums = moments.sums
    content = {
        "summary": summary,
        "roles": moments.roles.to_json(),
        "pool_size": moments.pool_size,
        "uniform_rate": moments.uniform_rate,
        "seed": moments.seed,
        "sources": [vars(file) for file in moments.sources],
        "holdout": holdout_to_json(moments.holdout),
        "held_out": moments.held_out,
        "filtered_out": moments.filtered_out,
        "sums": {
            "classes": sums.classes,
            "numbers": sums.numbers,
            **{name: pack(getattr(sums, name)) for name in _VECTORS},
            "levels": [[name, s.names, pack(s.sums)] for name, s in sums.levels.items()],
            "crossed": [[*pair, pack(counts)] for pair, counts in sums.crossed.items()],
            "powers": None if sums.powers is None else pack(sums.powers),
            "bands": [[n, b.precision, pack(b.upper), pack(b.sums)] for n, b in sums.bands.items()],
            "banded": sums.banded,
        },
    }
    write_table(path, pool_table(moments.pool), footer_metadata("moments", content))


def read_moments(source: Source) -> Moments:
    footer = require_footer(source, "moments")
    content = footer.content
    rows = read_parquet(source)
    with damage_check(source.name):
        sums = _sums(content["sums"])
        width = rows.num_columns - len(sums.pilots) - 2
        *pilots, keys, inclusion = (column.to_numpy() for column in rows.columns[width:])
        pilot = dict(zip(sums.pilots, pilots, strict=True))
        if len(keys) != content["summary"]["pool_rows"] or not (keys < inclusion).all():
            raise ValueError("its pool is not the one that was written")
        rate = content["uniform_rate"]
        roles = Roles.from_json(content["roles"])
        moments = Moments(
            roles=roles,
            sums=sums,
            pool=Pool(rows.select(range(width)), keys, inclusion, pilot),
            pool_size=int(content["pool_size"]),
            uniform_rate=math.inf if rate is None else float(rate),
            seed=int(content["seed"]),
            sources=_files_read(footer),
            held_out=int(content["held_out"]),
            holdout=read_holdout(footer, roles, content["seed"]),
            filtered_out=int(content.get("filtered_out", 0)),
        )
        _check_columns(moments)
    return moments


def _files_read(footer: Footer) -> tuple[FileRead, ...]:
    stored = footer.content["sources"]
    if footer.version == 1:
        return tuple(FileRead(str(name), None, (), None, digest) for digest, name in stored.items())
    return tuple(FileRead(**file | {"pieces": tuple(map(str, file["pieces"]))}) for file in stored)


def merge_files(sources: list[Source], reporter: Reporter) -> Moments:
    without_bands = []

    def read(source: Source) -> Moments:
        moments = read_moments(source)
        if moments.rows and moments.sums.numbers and not moments.sums.bands:
            without_bands.append(source.name)
        return moments

    if len(sources) == 1:
        merged = read(sources[0])
    else:
        merged = merge_moments(((source.name, read(source)) for source in sources), reporter)
    if without_bands:
        reporter.note(
            f"no sums by band and no pilot in {listing(without_bands)}, which come from format"
            " version 1. Run `moments` again for a closer squash."
        )
    return merged


def _sums(stored: dict[str, Any]) -> Sums:
    sums = Sums(
        classes=tuple(stored["classes"]),
        numbers=tuple(stored["numbers"]),
        levels={name: LevelSums(tuple(names), unpack(v)) for name, names, v in stored["levels"]},
        crossed={(a, b): unpack(counts) for a, b, counts in stored["crossed"]},
        powers=None if stored["powers"] is None else unpack(stored["powers"]),
        bands={
            name: Bands(range(EXACT + 1).index(precision), unpack(upper), unpack(values))
            for name, precision, upper, values in stored.get("bands", ())
        },
        banded=tuple(stored.get("banded", ())),
        **{name: unpack(stored[name]) for name in _VECTORS},
    )
    count, q = len(sums.classes), len(sums.numbers)
    sizes = {name: len(levels.names) for name, levels in sums.levels.items()}
    shapes = [
        (sums.rows, (count,)),
        (sums.gram, (count, 1 + 2 * q, 1 + 2 * q)),
        *((vector, (q,)) for vector in (sums.centre, sums.low, sums.high)),
        *((s.sums, (count, sizes[name], 1 + 2 * q)) for name, s in sums.levels.items()),
        *((counts, (count, sizes[a], sizes[b])) for (a, b), counts in sums.crossed.items()),
        *((b.sums, (count, b.upper.size, 1 + len(sums.banded))) for b in sums.bands.values()),
        *([] if sums.powers is None else [(sums.powers, (count, q, len(POWERS), 3))]),
    ]
    names = [*sums.classes, *(name for s in sums.levels.values() for name in s.names)]
    is_sound = np.isfinite(sums.gram).all() and all(isinstance(n, str | None) for n in names)
    is_sound = is_sound and {*sums.bands, *sums.banded} <= {*sums.numbers}
    if not is_sound or any(array.shape != shape for array, shape in shapes):
        raise ValueError("its sums do not fit together")
    return sums


def _check_columns(moments: Moments) -> None:
    try:
        frame = read_frame(moments.pool.rows[:0], moments.roles)
    except DataError as error:
        raise ValueError(str(error)) from None
    if frame.numbers.keys() - set(moments.sums.numbers) or frame.labels.keys() - {
        *moments.sums.levels
    }:
        raise ValueError("its sums lack a column")
