"""Random numbers from explicit keys. A seed gives the same bits as in JAX with 64-bit types.

Every sampler is a pure function of its key: `split` a key rather than using it twice. A key is
either what `key` returns, or a plain pair of uint32 words as from `PRNGKey`.
"""

from functrans.core.exports import publish
from functrans.random import choosing, continuous, discrete, gammas, keys
from functrans.random.choosing import *
from functrans.random.continuous import *
from functrans.random.discrete import *
from functrans.random.gammas import *
from functrans.random.keys import *

__all__ = []
__all__ += choosing.__all__
__all__ += continuous.__all__
__all__ += discrete.__all__
__all__ += gammas.__all__
__all__ += keys.__all__


publish(__name__)
