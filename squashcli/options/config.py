"""The YAML config: options for every command, and a section for each."""

from __future__ import annotations

import glob
import keyword
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ruamel.yaml import YAML, YAMLError, events, nodes

from squashcli import limits
from squashcli.errors import UsageError, nearest, quote
from squashcli.options.table import COMMANDS, INPUT, OPTIONS, Option, Steps, options_of
from squashcli.options.values import convert

# Whose output each command reads, in order of preference, before it falls back on `input`.
_READS = {"squash": ("merge", "moments"), "profile": ("merge", "moments"), "fit": ("squash",)}


@dataclass(frozen=True)
class Config:
    shared: dict[str, Any]
    sections: dict[str, dict[str, Any]]

    def for_command(
        self, command: str, flags: dict[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """The values that the command inherits, and those of its own section."""
        known, section = {*options_of(command), "input"}, self.sections.get(command, {})
        shared = {name: value for name, value in self.shared.items() if name in known}
        # A second read needs the table itself.
        earlier = () if (shared | section | flags).get("refine") else _READS.get(command, ())
        if output := next(filter(None, map(self._output, earlier)), None):
            shared["input"] = (output,)
            shared.pop("query", None)
        if "model" in known and (model := self._output("fit")):
            shared.setdefault("model", (model,))
        return shared, section

    @property
    def steps(self) -> Steps:
        squash = self.shared | self.sections.get("squash", {})
        holdouts = (keys.get("holdout_output") for keys in (self.shared, *self.sections.values()))
        declared = tuple(squash[n] for n in ("response", "exposure", "trials") if n in squash)
        return Steps(
            squash.get("output"),
            squash.get("weight_column"),
            tuple(filter(None, holdouts)),
            declared,
        )

    def _output(self, command: str) -> str | None:
        return self.sections.get(command, {}).get("output")


def read_config(path: str) -> Config:
    shared: dict[str, Any] = {}
    sections: dict[str, dict[str, Any]] = {}
    everything = {**OPTIONS, "input": INPUT}
    for key, node, where in _entries(_parse(path), [*everything, *COMMANDS], path):
        if key in COMMANDS:
            known = {**options_of(key), "input": INPUT}
            sections[key] = {
                name: _value(known[name], value, place, path)
                for name, value, place in _entries(node, list(known), path)
            }
        else:
            shared[key] = _value(everything[key], node, where, path)
    return Config(shared, sections)


def _parse(path: str) -> nodes.Node | None:
    """The file's tree of nodes. Nothing is constructed, so `no` and `007` stay as typed."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(limits.CONFIG_BYTES + 1)
        if len(text) > limits.CONFIG_BYTES:
            raise UsageError(f"{path} is over the limit of {limits.CONFIG_BYTES:,} bytes.")
        _check_shape(text, path)
        return YAML(typ="safe", pure=True).compose(text)
    except OSError as error:
        raise UsageError(f"cannot read the config {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save the config as UTF-8.") from None
    # ruamel.yaml lets the last three out for odd escapes and directives.
    except (YAMLError, ValueError, OverflowError, AssertionError) as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise UsageError(f"{path}{line}: not valid YAML: {problem}.") from None


def _check_shape(text: str, path: str) -> None:
    depth = aliases = 0
    for event in YAML(typ="safe", pure=True).parse(text):
        depth += isinstance(event, events.CollectionStartEvent)
        depth -= isinstance(event, events.CollectionEndEvent)
        aliases += isinstance(event, events.AliasEvent)
        where = f"{path}, line {event.start_mark.line + 1}"
        if depth > limits.CONFIG_DEPTH:
            raise UsageError(f"{where}: nested deeper than the limit of {limits.CONFIG_DEPTH}.")
        if aliases > limits.CONFIG_ALIASES:
            raise UsageError(f"{where}: more than the limit of {limits.CONFIG_ALIASES} aliases.")


def _is_blank(node: nodes.Node | None) -> bool:
    return node is None or str(node.tag).endswith(":null")


def _entries(node: Any, known: list[str], path: str) -> Iterator[tuple[str, Any, str]]:
    """Each key of a mapping that has a value, with its node and its place for messages."""
    if _is_blank(node):
        return
    if not isinstance(node, nodes.MappingNode):
        raise UsageError(f"{path}, line {node.start_mark.line + 1}: expected `key: value` pairs.")
    seen = set()
    for key, value in node.value:
        where = f"{path}, line {key.start_mark.line + 1}"
        name = key.value if isinstance(key, nodes.ScalarNode) else "..."
        name = f"{name}_" if keyword.iskeyword(name) and f"{name}_" in known else name
        if name not in known:
            raise UsageError(f"{where}: unknown key {quote(name)}.{nearest(name, known)}")
        if name in seen:
            raise UsageError(f"{where}: {name} is given twice.")
        seen.add(name)
        # To YAML, NULL is no value. As a code for a missing one, it is just what it says.
        if not _is_blank(value) or (name == "missing" and value.value not in ("", "~")):
            yield name, value, f"{where}: {name}"


def _value(option: Option, node: Any, where: str, path: str) -> Any:
    items = node.value if option.many and isinstance(node, nodes.SequenceNode) else [node]
    texts = [_text(option, item, where) for item in items]
    if option.kind == "path":
        texts = [_beside(path, text, option is INPUT) for text in texts]
    return convert(option, texts if option.many else texts[0], where)


def _text(option: Option, node: Any, where: str) -> Any:
    if isinstance(node, nodes.ScalarNode):
        return node.value
    is_mapping = option.kind in ("record", "pairs") and isinstance(node, nodes.MappingNode)
    if is_mapping and all(
        isinstance(part, nodes.ScalarNode) for pair in node.value for part in pair
    ):
        if len(pairs := {key.value: value.value for key, value in node.value}) < len(node.value):
            raise UsageError(f"{where}: a name is given twice.")
        return pairs
    raise UsageError(f"{where} takes {'a list of values' if option.many else 'one value'}.")


def _beside(config: str, path: str, may_be_glob: bool) -> str:
    if path in ("-", "") or "://" in path:
        return path
    folder = os.path.dirname(config)
    joined = os.path.join(folder, os.path.expanduser(path))
    if may_be_glob and glob.has_magic(path) and not os.path.exists(joined):
        return os.path.join(glob.escape(folder), os.path.expanduser(path))
    return joined
