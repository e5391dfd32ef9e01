import numpy as np

from functrans.primitives import special
from functrans.primitives.threefry import WORD, Threefry
from tests.primitives.cases import Case, integer, real


def each(names):
    return lambda *xs: {name: getattr(special, name)(*xs) for name in names.split()}


BLOCKS = integer(5, dtype=np.uint64, high=2**64)

CASES = [
    Case("gaussian", each("erf erfc ndtr log_ndtr"), real(5)),
    Case("quantiles", each("erfinv ndtri"), real(5, low=0.1, high=0.9)),
    Case("gamma", each("gammaln digamma trigamma"), real(5, low=0.3)),
    Case("products", each("xlogy xlog1py quotient"), real(5), real(5, low=0.3)),
    Case("threefry", lambda *xs: [Threefry()(*xs), Threefry(WORD)(*xs)], BLOCKS, BLOCKS),
]
