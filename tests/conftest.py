import os

import pytest
from hypothesis import HealthCheck, settings

import functrans as ft
from functrans.compiler.schedule import passes, verifying

passes.observers.append(verifying.verify)

_QUIET = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=20, derandomize=True, **_QUIET)
settings.register_profile("fuzz", max_examples=300, print_blob=True, **_QUIET)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(scope="session", autouse=True)
def _own_program_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUNCTRANS_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(params=["eager", "jit"])
def run(request):
    """`run(f)` is `f` itself, or `f` compiled."""
    return ft.jit if request.param == "jit" else lambda f: f
