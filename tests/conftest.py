import gc
import os
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings

import functrans as ft
from functrans.compiler.schedule import passes, verifying

passes.observers.append(verifying.verify)

_QUIET = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=20, derandomize=True, **_QUIET)
settings.register_profile("fuzz", max_examples=300, print_blob=True, **_QUIET)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


def pytest_collection_finish():
    """Thousands of cases live until the end, and the collector need not keep walking them."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session", autouse=True)
def _own_program_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUNCTRANS_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="module", autouse=True)
def _own_environment():
    """A Dask cluster leaves settings for malloc and BLAS, which later processes would inherit."""
    with mock.patch.dict(os.environ):
        yield


@pytest.fixture(params=["eager", "jit"])
def run(request):
    """`run(f)` is `f` itself, or `f` compiled."""
    return ft.jit if request.param == "jit" else lambda f: f
