"""Writes docs/reference.md from the option table: python -m tests.docs.reference"""

from pathlib import Path

from squashcli.cli.main import EXAMPLES, described
from squashcli.errors import flag
from squashcli.options.table import COMMANDS, HEADINGS, OPTIONS

PAGE = Path(__file__).parents[2] / "docs" / "reference.md"
TOP = """\
# Reference

<!-- Written by `make docs`. It comes from options/table.py and tests/docs/reference.py. -->

`squashcli COMMAND INPUT [OPTIONS]`. INPUT is files, folders, globs, URLs or `-`: see
[formats.md](formats.md), which also has the limits and the exit codes. An option marked + takes
several values: repeat it, or, for columns, terms and numbers, put commas between them.

## Commands

| Command | What it does | Example |
|---|---|---|"""
END = """
## Config keys

`-c FILE` reads YAML. Every option is a key, with `_` for `-`, and so is `input`. An option marked +
takes a list, `derive` a mapping, and `also` a list of mappings.
[pipelines.md](pipelines.md#the-config) has the rules.

## Python

Each command is a function, which takes the input, its options as keywords (`as_` for `--as`), and
`config="job.yaml"`. The input is a path, a list of them, an Arrow stream such as a pandas or Polars
frame, or the `Result` of an earlier step, which `model=` takes too.

A function prints nothing and returns a `Result`: `summary` is what `--json` prints, with `notes`
and `warnings`, and `table` is a pyarrow table of what `-o` writes, where that fits in memory. A
failure raises a `squashcli.SquashError`, with the `exit_code`.

```python
import squashcli

small = squashcli.squash("loans.csv", rows=2000, response="default")
coefficients = squashcli.fit(small, formula=". + spline(age, 4)").table.to_pandas()
```"""


def commands_of(option):
    own = [
        name for name in COMMANDS if name in {*option.commands.split()} - {*option.unlisted.split()}
    ]
    others = [name for name in COMMANDS if name not in own]
    if len(others) < len(own):
        return f"all but {', '.join(others)}" if others else "all"
    return ", ".join(own)


def render():
    lines = [TOP, *(f"| `{n}` | {text} | `{n} {EXAMPLES[n]}` |" for n, text in COMMANDS.items())]
    for name, option in OPTIONS.items():
        if name in HEADINGS:
            lines.append(f"\n## {HEADINGS[name]}\n\n| Option | Meaning | Commands |\n|---|---|---|")
        spelled = " ".join(filter(None, [option.short, flag(name), option.metavar]))
        meaning = described(name).replace("\\", "\\\\")
        lines.append(f"| `{spelled}`{' +' * option.many} | {meaning} | {commands_of(option)} |")
    return "\n".join([*lines, END]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render())
