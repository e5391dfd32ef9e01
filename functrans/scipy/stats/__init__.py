"""Probability distributions and statistics, with SciPy's values.

Each distribution is a module of functions such as `norm.logpdf`. Invalid parameters give NaN.
"""

from functrans.api.eager.repeats import compile_repeats
from functrans.core.exports import publish
from functrans.scipy.stats import counts, densities, kde, summaries, vectors
from functrans.scipy.stats.counts import *
from functrans.scipy.stats.densities import *
from functrans.scipy.stats.kde import *
from functrans.scipy.stats.summaries import *
from functrans.scipy.stats.vectors import *

__all__ = []
__all__ += counts.__all__
__all__ += densities.__all__
__all__ += kde.__all__
__all__ += summaries.__all__
__all__ += vectors.__all__


compile_repeats(__name__)
publish(__name__)
