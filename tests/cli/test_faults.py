"""Faults, on real processes: the old output or the new one is whole, and the status says why."""

import ctypes
import os
import resource
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest

from tests.reading import save
from tests.support import COMMAND, loans, run

OLD = "the old output\n"
TEXT = loans(2000).to_csv(index=False)
QUICK = ["-n", "2000", "-q"]
LINUX = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full and prctl")


@pytest.fixture
def table(tmp_path):
    return save(tmp_path / "in" / "t.csv", TEXT)


@pytest.fixture
def output(tmp_path):
    return save(tmp_path / "out" / "small.csv", OLD)


@pytest.fixture
def start():
    started = []

    def start(*arguments, **how):
        how = {"stderr": subprocess.PIPE, "text": True, **how}
        started.append(subprocess.Popen([*COMMAND, *map(str, arguments)], **how))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def ending(process):
    """The exit status, and what was said."""
    status, said = process.wait(30), process.stderr.read()
    assert "Traceback" not in said
    return status, said


def assert_untouched(output):
    assert output.read_text() == OLD
    assert os.listdir(output.parent) == [output.name]


@pytest.fixture
def held_in_the_pass(start, table, output):
    """A run that has read its first file, has an output half written, and waits on a pipe."""
    pipe = table.with_name("later.csv")
    os.mkfifo(pipe)
    rest = ["--holdout", 0.5, "--holdout-output", output, "-o", output.with_name("new.parquet")]
    process = start("squash", table, pipe, *QUICK, "--threads", 1, *rest)
    deadline = time.monotonic() + 60
    while True:
        try:  # succeeds once the run has the pipe open
            descriptor = os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
            break
        except OSError:
            assert process.poll() is None and time.monotonic() < deadline
            time.sleep(0.02)
    with open(descriptor, "w") as writer:
        assert len(os.listdir(output.parent)) == 2
        yield process, writer


@pytest.mark.parametrize(
    ("number", "status"),
    [(signal.SIGINT, -signal.SIGINT), (signal.SIGHUP, -signal.SIGHUP), (signal.SIGTERM, 130)],
)
def test_a_signal_leaves_only_the_old_output(held_in_the_pass, output, number, status):
    process, _ = held_in_the_pass
    process.send_signal(number)
    assert ending(process) == (status, "Interrupted.\n")
    assert_untouched(output)


def test_a_run_under_nohup_outlives_its_terminal(start, output):
    def nohup():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)

    process = start("squash", "-", *QUICK, "-o", output, stdin=subprocess.PIPE, preexec_fn=nohup)
    process.stdin.write(TEXT)  # more than a pipe holds, so the run is reading by now
    process.stdin.flush()
    process.send_signal(signal.SIGHUP)
    process.stdin.close()
    assert ending(process) == (0, "")
    assert len(pd.read_csv(output)) == 2000


def test_a_killed_run_leaves_nothing_that_a_later_run_would_read(held_in_the_pass, output):
    process, _ = held_in_the_pass
    process.kill()
    assert ending(process)[0] == -signal.SIGKILL
    assert output.read_text() == OLD
    assert [name for name in os.listdir(output.parent) if name[0] != "."] == [output.name]


@pytest.mark.parametrize("fault", ["changed", "vanished"])
def test_an_input_that_changes_during_the_pass_is_an_error(held_in_the_pass, table, output, fault):
    process, writer = held_in_the_pass
    table.unlink() if fault == "vanished" else table.write_text(TEXT + TEXT.splitlines()[1])
    writer.write(TEXT.splitlines()[0])
    writer.close()
    status, said = ending(process)
    assert status == 1
    assert f"t.csv {fault} while it was read" in said
    assert_untouched(output)


def test_two_runs_on_one_output_leave_the_whole_of_one(held_in_the_pass, table, output):
    process, writer = held_in_the_pass
    assert run("squash", table, *QUICK, "-o", output).returncode == 0
    assert len(pd.read_csv(output)) == 2000
    writer.write(TEXT.splitlines()[0])
    writer.close()
    assert ending(process) == (0, "")
    held, kept = pd.read_csv(output), pd.read_parquet(output.with_name("new.parquet"))
    assert sorted([*held.id, *kept.id.astype(int)]) == list(range(2000))
    assert len(os.listdir(output.parent)) == 2


def test_a_stalled_pipe_on_standard_input_can_be_interrupted(start, output):
    process = start("squash", "-", *QUICK, "-o", output, stdin=subprocess.PIPE)
    process.stdin.write(TEXT * 3)  # more than a pipe holds, so the run is reading by now
    process.stdin.flush()
    process.send_signal(signal.SIGINT)
    assert ending(process)[0] == -signal.SIGINT
    assert_untouched(output)


def test_bad_data_ends_the_run_though_its_pipe_stays_open(start):
    process = start("moments", "-", "--response", "none", stdin=subprocess.PIPE)
    with pytest.raises(BrokenPipeError):
        for _ in range(1000):
            os.write(process.stdin.fileno(), TEXT.encode())
    assert ending(process)[0] == 2


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_a_disk_that_fills_leaves_the_old_output(table, output, suffix):
    def room_for_part_of_it():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    output = output.rename(output.with_suffix(suffix))
    done = run("squash", table, *QUICK, "-o", output, preexec_fn=room_for_part_of_it)
    assert (done.returncode, done.stderr) == (1, f"Error: cannot write {output}: File too large.\n")
    assert_untouched(output)


@LINUX
@pytest.mark.parametrize("command", [["squash", *QUICK], ["moments", "-q"]], ids=lambda c: c[0])
def test_a_full_disk_behind_standard_output_is_an_error(start, table, command):
    with open("/dev/full", "w") as full:
        status, said = ending(start(*command, table, stdout=full))
    assert status == 1
    assert "No space left on device" in said


@LINUX
@pytest.mark.parametrize("command", [["fit"], ["profile"], ["squash", "-n", "2000"]], ids=str)
def test_a_summary_that_cannot_be_printed_leaves_the_old_output(start, table, output, command):
    options = ["--response", "bad", "--json", "-o", output]
    with open("/dev/full", "w") as full:
        assert ending(start(*command, table, *options, stdout=full))[0] == 1
    assert_untouched(output)


@pytest.mark.parametrize("command", [["profile", "--against"], ["predict", "--model"]], ids=str)
def test_two_options_cannot_share_a_pipe(command):
    done = run(*command, "-", "-", input=TEXT)
    assert done.returncode == 2
    assert "can be read only once" in done.stderr


def without_roots_privilege():
    if os.geteuid() == 0:
        drop_from_bounding_set, override_permissions = 24, 1
        assert ctypes.CDLL(None).prctl(drop_from_bounding_set, override_permissions, 0, 0, 0) == 0


@LINUX
def test_an_unwritable_folder_is_found_before_the_table_is_read(start, output):
    output.parent.chmod(0o555)
    how = {"stdin": subprocess.PIPE, "preexec_fn": without_roots_privilege}
    status, said = ending(start("squash", "-", *QUICK, "-o", output, **how))
    output.parent.chmod(0o755)
    assert (status, said) == (1, f"Error: cannot write {output}: Permission denied.\n")
    assert_untouched(output)


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_reader_that_goes_away_gives_141_and_no_message(start, table, unbuffered):
    environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
    process = start("squash", table, *QUICK, stdout=subprocess.PIPE, env=environment)
    assert process.stdout.readline().startswith('"id"')
    process.stdout.close()
    assert ending(process) == (141, "")


def test_a_closed_standard_error_does_not_put_messages_among_the_rows(table):
    done = run("squash", table, "-n", 2000, preexec_fn=lambda: os.close(2))
    assert (done.returncode, len(done.stdout.splitlines())) == (0, 2001)


def test_a_file_on_standard_input_is_not_replaced(table):
    with table.open() as file:
        done = run("squash", "-", *QUICK, "-o", table, stdin=file)
    assert (done.returncode, table.read_text()) == (2, TEXT)


def test_a_full_temporary_folder_is_named(tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    rows, variables = loans(2000).to_csv(index=False), os.environ | {"TMPDIR": str(tmp_path)}
    done = run("fit", "-", "--response", "bad", input=rows, env=variables, preexec_fn=limit_files)
    assert done.returncode == 1 and f"temporary folder {tmp_path}" in done.stderr
