"""Past a stated limit the refusal is clear, and needs little memory."""

import resource
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import squashcli
from squashcli import SquashError, limits
from tests.reading import said, save, small_pieces
from tests.support import run


def wide(columns):
    return "\n".join(",".join(f"{mark}{at}" for at in range(columns)) for mark in ("c", "1", "2"))


def labels(count, columns="g"):
    names = [f"level {at}" for at in range(count)] * 2
    return pd.DataFrame({"x": np.arange(2 * count) % 7, **dict.fromkeys(columns, names)})


PAST = {
    "columns": (lambda: wide(limits.COLUMNS + 1), {}, "the limit is 5,000"),
    "numbers": (lambda: wide(limits.NUMBERS + 1), {}, "the limit is 1,000. Choose"),
    "levels": (lambda: labels(limits.LEVELS + 2), {"predictors": "g"}, "limit of 5,000 levels"),
    "strata": (lambda: labels(limits.LEVELS + 2), {"strata": "g"}, "--strata has more than"),
    "terms": (lambda: labels(4500, "abcde"), {"predictors": "a,b,c,d,e"}, "the limit is 20,000"),
    "classes": (lambda: labels(limits.CLASSES + 1), {"response": "g"}, "limit of 100 classes"),
    "term": (lambda: labels(2), {"match": "x:" * 600 + "x"}, "limit of 1,000 characters"),
    "rows": (lambda: labels(2), {"rows": limits.ROWS + 1}, "--rows must be from 1 to 1,000,000"),
    "pool": (lambda: labels(2), {"pool": limits.POOL + 1}, "--pool must be from"),
}


@pytest.mark.parametrize("name", PAST)
def test_past_a_limit_the_message_gives_it(tmp_path, name):
    make, options, message = PAST[name]
    with pytest.raises(SquashError, match=message):
        squashcli.squash(save(tmp_path / "t.csv", make()), **{"rows": 10, **options})


def test_text_that_gains_too_many_levels_late_is_left_out_and_named(tmp_path, monkeypatch):
    small_pieces(monkeypatch)
    frame = labels(limits.FOUND_LEVELS + 50).sort_values("g")
    result = squashcli.squash(save(tmp_path / "t.csv", frame), rows=50)
    assert 'not a predictor (over 1,000 levels): "g"' in said(result)


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's")
@pytest.mark.parametrize(
    ("start", "filler", "message"),
    [
        (b"", b"a", "the first line is over the limit"),
        (b'a,b\n1,2\n3,"', b"a\n", "row 2: it is over the limit of 16 MiB"),
        (b"," * 5_000_000 + b"a\n", b"\n", "the limit is 5,000"),
    ],
    ids=["an endless line", "an endless quote", "millions of columns"],
)
def test_gigabytes_are_refused_under_a_cap_on_memory(tmp_path, start, filler, message):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))

    first, more = (pa.compress(data, "zstd", asbytes=True) for data in (start, filler * (1 << 22)))
    path = save(tmp_path / "t.csv.zst", first + more * 1000)
    done = run("moments", path, "--threads", 2, preexec_fn=cap)
    assert done.returncode == 1
    assert message in done.stderr
