"""What the input of `fit` is, a table or a squash, and what a squash says of itself."""

from __future__ import annotations

import dataclasses
import os
from dataclasses import dataclass
from typing import Any

from squashcli.columns.assign import stated_roles
from squashcli.columns.roles import WEIGHT_COLUMN, Roles
from squashcli.errors import UsageError
from squashcli.files.metadata import Stamp, damage_check, read_stamp
from squashcli.options.table import DIALECT, Settings, flag
from squashcli.tables.sources import Source
from squashcli.tables.table import Table


def with_options(settings: Settings, **values: Any) -> Settings:
    return dataclasses.replace(settings, given=settings.given | values.keys(), **values)


def without_options(settings: Settings, *names: str) -> Settings:
    defaults = {name: getattr(Settings, name) for name in names}
    return dataclasses.replace(settings, given=settings.given - {*names}, **defaults)


def without_shared(settings: Settings, *names: str) -> Settings:
    """Without those of the options that a config gives to every command."""
    return without_options(settings, *(name for name in names if name not in settings.explicit))


def for_own_files(settings: Settings, sources: list[Source]) -> Settings:
    """A config's dialect and holdout describe its table, not the files that its steps write."""
    if settings.config is None:
        return settings
    from squashcli.options.config import read_config

    config = read_config(settings.config)
    paths = {os.path.realpath(source.path) for source in sources}

    def is_input(path: str | None) -> bool:
        return path is not None and paths == {os.path.realpath(path)}

    squash = config.shared | config.sections.get("squash", {})
    if is_input(squash.get("output")):
        settings = without_shared(settings, *DIALECT, "weights")
        if "weight_column" in squash and settings.weights is None:
            settings = with_options(settings, weights=squash["weight_column"])
    elif not any(
        is_input(keys.get("holdout_output")) for keys in (config.shared, *config.sections.values())
    ):
        return settings
    return without_shared(settings, *DIALECT, "holdout", "holdout_output", "split_by")


@dataclass(frozen=True)
class Origin:
    is_squash: bool = False
    stamps: tuple[Stamp, ...] = ()  # one for each file, where all of them are Parquet squashes
    roles: Roles | None = None  # of the table that the first of those came from

    @property
    def only_stamp(self) -> Stamp | None:
        return self.stamps[0] if len(self.stamps) == 1 else None


def find_origin(table: Table, settings: Settings) -> tuple[Origin, Settings]:
    """Also the options, less those that were meant for the table that a squash came from."""
    stamps = [read_stamp(source) or {} for source in table.sources]
    squashes = tuple(stamp for stamp in stamps if stamp.get("kind") == "squash")
    roles, column = None, WEIGHT_COLUMN
    if squashes:
        with damage_check(table.name):
            roles, column = Roles.from_json(squashes[0]["roles"]), squashes[0]["weight_column"]
    is_squash = column in table.schema.names
    if is_squash:
        settings = without_shared(settings, "weights", "holdout_output", "pool")
        is_squash = settings.weights in (None, column)
    advice = {
        "match": "Give the model's terms with --formula.",
        "strata": "It is an option of `moments` and `squash`.",
    }
    if is_squash:
        split = "A split within a squash misleads: give it to `moments` or `squash`."
        advice |= dict.fromkeys(["holdout", "split_by"], split)
    elif all(stamp.get("kind") == "holdout" for stamp in stamps):
        settings = without_shared(settings, "holdout", "holdout_output")
    stated = stated_roles(settings, table.schema.names)
    for name in advice:
        if name in settings.explicit and stated[name] != getattr(roles, name, None):
            raise UsageError(f"{flag(name)} cannot be used with this fit. {advice[name]}")
    settings = without_options(settings, *advice)
    if settings.holdout is None:
        for name in settings.explicit & settings.given & {"split_by", "holdout_output"}:
            raise UsageError(f"{flag(name)} needs --holdout, on a table that is not a squash.")
    if not is_squash:
        return Origin(), settings
    return Origin(True, squashes if len(squashes) == len(stamps) else (), roles), settings
