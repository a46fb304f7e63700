"""The methods by name, and the options that each can honour."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from dataclasses import dataclass

from squashcli.squashing.engine.pool_table import PoolTable
from squashcli.squashing.engine.request import Draw, Request

TUNING = ("distance", "max_weight", "refine", "strict", "strata", "match")


@dataclass(frozen=True)
class Method:
    function: str  # module:name, loaded when it is used
    takes: tuple[str, ...] = ()  # of TUNING
    keeps_means: bool = False  # so a mean that is off is worth a warning
    pools_levels: bool = True
    is_made_up: bool = False  # its rows are not rows of the table
    is_plain_sample: bool = False  # of the table, which needs no calibrated pool
    draws_by_size: bool = False  # and so relies on its weights to stand for the table
    has_equal_weights: bool = False  # where the input's weights allow it

    def calibrates_pool(self, folds: int | None) -> bool:
        return not self.is_plain_sample or bool(folds)

    def load(self) -> Callable[[PoolTable, Request], Draw]:
        module, _, name = self.function.partition(":")
        return getattr(importlib.import_module(f"squashcli.squashing.methods.{module}"), name)


CATALOGUE = {
    "auto": Method("auto:squash", TUNING, keeps_means=True, draws_by_size=True),
    "el": Method(
        "el:squash",
        ("distance", "max_weight", "strict", "strata", "match"),
        keeps_means=True,
        pools_levels=False,
        is_plain_sample=True,
    ),
    "random": Method("sampled:random", is_plain_sample=True, has_equal_weights=True),
    "stratified": Method("sampled:stratified", ("strata",), is_plain_sample=True),
    "balanced": Method("sampled:balanced", ("refine", "match"), has_equal_weights=True),
    "trees": Method("trees.method:squash", ("strata",), draws_by_size=True),
    "synthetic": Method(
        "made_up.synthetic:squash",
        ("strict", "strata", "match"),
        True,
        is_made_up=True,
        draws_by_size=True,
    ),
    "likelihood": Method(
        "made_up.likelihood:squash",
        ("strict", "strata", "match"),
        True,
        is_made_up=True,
        draws_by_size=True,
    ),
}
