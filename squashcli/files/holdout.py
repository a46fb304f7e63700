"""How a holdout is recorded in moments, squashes and models."""

from __future__ import annotations

from typing import Any

from squashcli.columns.roles import Roles
from squashcli.files.metadata import Footer
from squashcli.scan.holdout import Holdout


def holdout_to_json(holdout: Holdout | None) -> dict[str, Any] | None:
    if holdout is None:
        return None
    return vars(holdout) | {"pieces": None if holdout.pieces is None else [*holdout.pieces.items()]}


def read_holdout(footer: Footer, roles: Roles, seed: int | None) -> Holdout | None:
    """Format 1 kept only the seed, which is given here, and the roles."""
    if footer.version == 1:
        if seed is None or roles.holdout is None:
            return None
        return Holdout(roles.holdout, int(seed), roles.split_by, is_format_1=roles.split_by is None)
    if (stored := footer.content["holdout"]) is None:
        return None
    pieces = stored["pieces"]
    if pieces is not None:
        pieces = {
            tuple(columns): {str(k): int(v) for k, v in digests.items()}
            for columns, digests in pieces
        }
    return Holdout(
        float(stored["share"]),
        int(stored["seed"]),
        stored["split_by"],
        pieces,
        bool(stored["is_format_1"]),
        stored["where"] and str(stored["where"]),
    )
