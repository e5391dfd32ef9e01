import warnings

import jax
import pytest

from functrans.errors import FallbackWarning
from functrans.interop.jax import report


@pytest.fixture(autouse=True)
def _nothing_is_left_to_xla():
    report.RECORDS.clear()
    with warnings.catch_warnings(), jax.enable_x64(False):
        warnings.simplefilter("error", FallbackWarning)
        # Other tests in this process may have imported Optax.
        warnings.filterwarnings("ignore", ".* came before accelerate_jax")
        yield
