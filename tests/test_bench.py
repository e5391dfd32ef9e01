"""The figures in the docs are those that were recorded."""

from bench import measurements, report
from bench.harness.results import recorded


def test_the_pages_show_the_recorded_figures():
    assert set(recorded()) <= set(measurements.NAMES)
    for page, text in report.pages(recorded()).items():
        assert page.read_text("utf-8") == text, "run: python -m bench.report"
