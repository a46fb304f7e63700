"""The squash file: plain rows and a weight column, with what `fit` needs in the footer."""

from __future__ import annotations

from typing import Any

import pyarrow as pa

from squashcli.columns.roles import Roles
from squashcli.design.preparation import Preparation
from squashcli.files.holdout import holdout_to_json, read_holdout
from squashcli.files.metadata import Footer, damage_check, footer_metadata
from squashcli.files.packing import pack, unpack
from squashcli.squashing.record import Replicates, SquashRecord
from squashcli.tables.output.writers import Destination, write_table

_MOST_REPLICATES = 1 << 21  # numbers; more would swell a footer that every reader must parse
_FEWEST = 16


def write_squash(
    path: Destination, rows: pa.Table, record: SquashRecord, summary: dict[str, Any]
) -> None:
    content = {
        "summary": summary,
        "roles": record.roles.to_json(),
        "preparation": record.preparation.to_json(),
        "weight_column": record.weight_column,
        "weight_scale": "mean" if record.has_unit_mean else "total",
        "table_weight": record.table_weight,
        "rows": record.rows,
        "is_made_up": record.is_made_up,
        "holdout": holdout_to_json(record.holdout),
        "replicates": record.replicates and _packed(record.replicates),
    }
    write_table(path, rows, footer_metadata("squash", content))


def _packed(replicates: Replicates) -> dict[str, Any] | None:
    rows, count = replicates.relative.shape
    if (room := _MOST_REPLICATES // rows) < min(_FEWEST, count):
        return None
    # Half precision adds about 1e-4 sqrt(N / n) standard errors, which a large squash can afford.
    dtype, of_pool = "<f4" if room >= 4 * count else "<f2", None
    relative = pack(replicates.relative[:, :room], dtype)
    if replicates.of_pool is not None:
        of_pool = pack(replicates.of_pool[:, : room // 4], dtype)
    return {"weights_sha256": replicates.weights_digest, "relative": relative, "of_pool": of_pool}


def _unpacked(stored: dict[str, Any]) -> Replicates:
    of_pool = unpack(stored["of_pool"]) if stored.get("of_pool") else None
    return Replicates(unpack(stored["relative"]), str(stored["weights_sha256"]), of_pool)


def read_squash_record(footer: Footer) -> SquashRecord:
    content, summary = footer.content, footer.summary
    with damage_check(footer.source.name):
        if footer.version == 1:  # it kept these in its summary alone
            content = content | {
                "table_weight": summary.get("total_weight") or summary["rows_in"],
                "rows": summary["rows_out"],
                "is_made_up": summary["method"] in ("synthetic", "likelihood"),
            }
        roles, stored = Roles.from_json(content["roles"]), content["replicates"]
        return SquashRecord(
            roles=roles,
            preparation=Preparation.from_json(content["preparation"]),
            weight_column=str(content["weight_column"]),
            has_unit_mean=content["weight_scale"] == "mean",
            table_weight=float(content["table_weight"]),
            rows=int(content["rows"]),
            is_made_up=bool(content["is_made_up"]),
            holdout=read_holdout(footer, roles, summary.get("holdout_seed")),
            replicates=stored and _unpacked(stored),
        )
