"""Writes docs/reference.md from the command line's own help: python -m tests.docs.reference"""

from pathlib import Path

import click

import squashcli
from squashcli.cli.main import build_group
from squashcli.options.table import COMMANDS, OPTIONS

PAGE = Path(__file__).parents[2] / "docs" / "reference.md"
KINDS = {
    "text": "text",
    "path": "path",
    "int": "integer",
    "float": "number",
    "flag": "true or false",
    "record": "mapping",
    "pairs": "mapping",
}
TOP = """\
# Reference

<!-- Written by `make docs`. It comes from options/table.py and tests/docs/reference.py. -->

{links}, [config keys](#config-keys), [Python](#python).

INPUT is files, folders, globs, URLs or `-`: see [formats.md](formats.md), which also has the limits
and the exit codes. A list is comma-separated, or the flag repeated.
"""
CONFIG = """\
## Config keys

`-c FILE` reads YAML. A key at the top serves every command that has the option, and a key in a
command's section serves that command. [pipelines.md](pipelines.md) has the rules and examples.

| Key | Value | Commands |
|---|---|---|
| `input` | list of path | all |"""
PYTHON = """
## Python

Each command is a function. It takes a path or a list of paths, any config key of the command as a
keyword, and `config="job.yaml"`. It prints nothing and returns a `Result`: `summary` is what
`--json` prints, with `notes` and `warnings`, and `table` is a pyarrow table of what `-o` writes,
where that fits in memory. A failure raises a `squashcli.SquashError`, with the `exit_code`.

```python
import squashcli

small = squashcli.squash("loans.csv", rows=2000, response="default").table.to_pandas()
```

| Function | What it does |
|---|---|"""


def render():
    group = build_group()
    top = click.Context(group, info_name="squashcli", terminal_width=98, **group.context_settings)
    lines = [TOP.format(links=", ".join(f"[{name}](#{name})" for name in COMMANDS))]
    for name in COMMANDS:
        text = click.Context(group.commands[name], top, name).get_help()
        lines.append(f"## {name}\n\n```text\n{text}\n```\n")
    lines.append(CONFIG)
    for name, option in OPTIONS.items():
        commands = [command for command in COMMANDS if command in option.commands.split()]
        others = [command for command in COMMANDS if command not in commands]
        where = ", ".join(commands)
        if len(others) < 4:
            where = f"all but {', '.join(others)}" if others else "all"
        kind = "list of " * (option.many and option.kind != "pairs") + KINDS[option.kind]
        lines.append(f"| `{name.rstrip('_')}` | {kind} | {where} |")
    lines.append(PYTHON)
    for name in COMMANDS:
        lines.append(
            f"| `squashcli.{name}(input, **options)` | {getattr(squashcli, name).__doc__} |"
        )
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render())
