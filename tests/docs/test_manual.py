"""The manual's own commands, run as a reader would run them."""

import difflib
import re

import pandas as pd
import pyarrow.parquet as pq
import pytest

import squashcli
from squashcli.examples.loans import simulate
from tests.docs import reference, tutorial

DOCS = reference.PAGE.parent


def test_the_reference_is_up_to_date():
    assert reference.PAGE.read_text() == reference.render(), "Run `make docs`."


def words(session):
    """Without figures, which differ between machines and versions of numpy."""
    return re.findall(r"[A-Za-z_]{2,}", session)


FEWEST_BLOCKS = {"README": 1, "tutorial": 5, "pricing": 3, "scorecard": 3}


@pytest.mark.parametrize("path", tutorial.PAGES, ids=lambda path: path.stem)
def test_a_page_shows_what_its_commands_print(path, tmp_path):
    page = re.sub(r"(?m)^(\$ python -m squashcli.examples\S+ \S+)", r"\1 12000", path.read_text())
    shown, printed = (tutorial.SESSION.findall(p) for p in (page, tutorial.rerun(page, tmp_path)))
    assert len(shown) >= FEWEST_BLOCKS[path.stem]
    for old, new in zip(shown, printed, strict=True):
        likeness = difflib.SequenceMatcher(None, words(old), words(new), autojunk=False).ratio()
        assert likeness > 0.8, f"Run `make docs`. The output is now:\n{new}"


@pytest.mark.parametrize(
    "page", [tutorial.ROOT / "README.md", *sorted(DOCS.glob("*.md"))], ids=lambda path: path.stem
)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", re.sub("[`,]", "", target.read_text().lower()))
            assert anchor in [heading.replace(" ", "-") for heading in headings]


@pytest.fixture
def job(tmp_path):
    """The files of pipelines.md, each named in its first line, beside two days of data."""
    page = (DOCS / "pipelines.md").read_text()
    for name, text in re.findall(r"(?ms)^```(?:yaml|make|sh)\n# (\S+)\n(.*?)^```", page):
        (tmp_path / name).write_text(text.replace("2000", "300"))
    table = simulate(8000)
    for day, start in (("2026-03-06", 0), ("2026-03-07", 4000)):
        (folder := tmp_path / "data" / f"day={day}").mkdir(parents=True)
        pq.write_table(table.slice(start, 4000), folder / "part.parquet")
    return tmp_path


def total_weight(job):
    return pd.read_parquet(job / "build/small.parquet").squash_weight.sum()


def test_the_make_example_builds_only_what_is_stale(job):
    tutorial.shell("make", job)
    assert total_weight(job) == pytest.approx(8000)
    assert (job / "build/roc.png").exists()
    steps = re.findall(r"squashcli (\w+)", tutorial.shell("make -n -W job.yaml", job))
    assert steps == ["squash", "fit", "roc"]


def test_the_nightly_example_takes_a_late_day_after_a_merge(job):
    day = job / "data/day=2026-03-07"
    day.rename(job / "later")
    tutorial.shell("sh start.sh && sh monthly.sh 2026-03", job)
    (job / "later").rename(day)
    assert tutorial.shell("sh nightly.sh 2026-03-07", job) == ""  # cron would mail it
    assert total_weight(job) == pytest.approx(8000)
    assert (job / "build/model.parquet").exists()
    tutorial.shell("sh monthly.sh 2026-03 && sh monthly.sh 2026-03", job)
    (month,) = (job / "moments").iterdir()
    assert squashcli.show(month).summary["rows_in"] == 8000
    rows = pd.read_parquet(day / "part.parquet")
    rows.assign(credit_used=100 * rows.credit_used).to_parquet(day / "part.parquet")
    assert re.search(
        r"(?s)credit_used.*status 3",
        tutorial.shell("sh nightly.sh 2026-03-07 || echo status $?", job),
    )
