"""The entry point: one click command per public function, and the exit status."""

from __future__ import annotations

import contextlib
import io
import os
import sys
from typing import Any, NoReturn

import click

import squashcli
from squashcli.cli.signals import leave_on_signals
from squashcli.cli.terminal import TerminalReporter, print_result, say
from squashcli.errors import SquashError, UsageError, flag
from squashcli.options.resolve import build_settings
from squashcli.options.table import COMMANDS, HEADINGS, OPTIONS, Option, Settings, options_of
from squashcli.process import on_log, tune_own_process, usable_cores
from squashcli.running import execute

READER_GONE = 141
EXAMPLES = {
    "moments": "loans/*.parquet --response default -o moments.parquet",
    "squash": "loans.csv -n 2000 --response default -o small.parquet",
    "profile": "today.parquet --against year.parquet --max-drift 0.1",
    "fit": "small.parquet -o model.parquet",
    "refit": "policies/ --model smooth.parquet --model crossed.parquet -o exact/",
    "roc": "holdout.csv --model model.parquet --score bureau --plot roc.png",
    "evaluate": "holdout.csv --model model.parquet",
    "predict": "new.csv --model model.parquet -o scored.csv",
    "compare": "loans.csv --response default --sizes 500,2000",
    "merge": "moments/*.parquet -o year.parquet",
    "show": "small.parquet",
    "init": "loans.csv --response default -o job.yaml",
}


class _Command(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        heading, headings = "", {}
        for name in OPTIONS:
            heading = headings[name] = HEADINGS.get(name, heading)
        parts: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                parts.setdefault(headings.get(str(parameter.name), heading), []).append(record)
        for heading, records in parts.items():
            with formatter.section(heading):
                formatter.write_dl(records)


def described(name: str) -> str:
    """An option's help, with its choices and its default."""
    option = OPTIONS[name]
    default, text = getattr(Settings, name), option.help
    if option.choices:
        text += f" One of: {', '.join(option.choices)}."
    if default not in (None, (), False):
        text += f" [default: {default}]"
    return text


def _click_option(command: str, name: str, option: Option) -> click.Option:
    text, names = described(name), [name, flag(name), *filter(None, [option.short])]
    hidden = command in option.unlisted.split()
    if option.kind == "flag":
        return click.Option(names, is_flag=True, default=None, help=text, hidden=hidden)
    # Every option may repeat here, so that a repeat is refused and not silently dropped.
    return click.Option(names, multiple=True, metavar=option.metavar, help=text, hidden=hidden)


def _command(name: str) -> click.Command:
    options = options_of(name)

    def run(**given: Any) -> int:
        for key, value in given.items():
            if key == "config" or (key in options and not options[key].many):
                if isinstance(value, tuple) and len(set(value)) > 1:
                    raise UsageError(f"{flag(key)} takes one value, and was given more than once.")
                given[key] = next(iter(value), None) if isinstance(value, tuple) else value or None
        return _run(build_settings(name, given))

    config = click.Option(
        ["--config", "-c"], multiple=True, metavar="FILE", help="Take options from a YAML file."
    )
    parameters = [_click_option(name, *item) for item in options.items()]
    return _Command(
        name,
        callback=run,
        params=[click.Argument(["input"], nargs=-1), *parameters, config],
        help=COMMANDS[name],
        short_help=COMMANDS[name],
        epilog=f"\b\nExample:\n  squashcli {name} {EXAMPLES[name]}",
    )


def _run(settings: Settings) -> int:
    rows_to_stdout = settings.command in ("squash", "predict") and settings.output in (None, "-")
    if rows_to_stdout and settings.json:
        raise UsageError("--json needs -o FILE, as the rows would go to standard output too.")
    _prepare_libraries(settings)
    reporter = TerminalReporter(settings.quiet, rows_to_stdout)
    on_log(reporter.show)
    try:
        execute(settings, reporter, lambda result: print_result(settings, result, rows_to_stdout))
    except BrokenPipeError:  # caught here, as click would make it exit 1
        return READER_GONE
    finally:
        reporter.close()
    return 0


def _prepare_libraries(settings: Settings) -> None:
    tune_own_process(needs_pandas=bool(settings.scheduler))
    import pyarrow as pa

    pa.set_cpu_count(settings.threads or usable_cores())


def build_group() -> click.Group:
    group = click.Group(
        "squashcli",
        commands=[_command(name) for name in COMMANDS],
        help="Squash a huge table into a few thousand weighted rows on which models fit as they"
        " do on the whole table.",
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    return click.version_option(squashcli.__version__, prog_name="squashcli")(group)


def _status() -> int:
    try:
        status = build_group().main(prog_name="squashcli", standalone_mode=False)
        sys.stdout.flush()
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except SquashError as error:
        say(f"Error: {error}")
        return error.exit_code
    except BrokenPipeError:
        return READER_GONE
    except OSError as error:
        say(f"Error: {error}")
        return 1
    except MemoryError:
        say("Error: out of memory. Try fewer --threads, a smaller --pool or fewer --predictors.")
        return 1
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        cause = f"{type(error).__name__}: {error}".partition("\n")[0][:300]
        say(f"Error: unforeseen {cause}\nFor a traceback to report, set PYTHONDEVMODE=1.")
        return 1
    return status or 0


def _settle_streams() -> None:
    """A closed stream must not lend its number to an output, nor a name stop a summary."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def main() -> NoReturn:
    _settle_streams()
    leave_on_signals()
    status = _status()
    with contextlib.suppress(OSError):
        sys.stderr.flush()
    # Outputs are closed by now. A normal exit would wait for readers that a fault left running.
    os._exit(status)
