"""A skip names what is missing, and cannot hide in a run that forbids skips."""

import pytest

TESTS = """
import pytest

@pytest.mark.needs("no-such-program")
def test_a_program(): ...

@pytest.mark.xfail(strict=True)
def test_a_known_limit(): assert False
"""


@pytest.fixture
def run_tests(pytester):
    pytester.makepyfile(test_one=TESTS, test_two="import pytest; pytest.importorskip('no_such')")
    options = ["-rs", "--continue-on-collection-errors", "--disable-plugin-autoload"]
    return lambda *more: pytester.runpytest_inprocess("-p", "tests.skipping", *options, *more)


def test_a_missing_program_is_named(run_tests):
    result = run_tests()
    result.assert_outcomes(skipped=2, xfailed=1)
    assert "needs the program `no-such-program`" in result.stdout.str()


def test_skips_can_be_forbidden(run_tests):
    run_tests("--no-skips").assert_outcomes(errors=2, xfailed=1)
