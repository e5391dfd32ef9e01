import numpy as np

from functrans.numpy.signals import blend
from functrans.primitives.pointwise import special
from functrans.primitives.pointwise.threefry import WORD, Threefry
from functrans.scipy import special as public
from tests.primitives.cases import Case, complex_, integer, real


def each(names, module=special):
    return lambda *xs: {name: getattr(module, name)(*xs) for name in names.split()}


POSITIVE, UNIT = real(3, low=0.5), real(3, low=0.1, high=0.9)
BLOCKS = integer(5, dtype=np.uint64, high=2**64)

CASES = [
    Case("gaussian", each("erf erfc ndtr log_ndtr"), real(5)),
    Case("quantiles", each("erfinv ndtri"), real(5, low=0.1, high=0.9)),
    Case("gamma", each("gammaln digamma trigamma"), real(5, low=0.3)),
    Case("products", each("xlogy xlog1py quotient"), real(5), real(5, low=0.3)),
    Case("ndtri_exp", special.ndtri_exp, real(3, high=-0.2)),
    Case("bessel", each("i0 i1 i0e i1e", public), POSITIVE),
    Case("bessel_of_any_order", lambda x: each("jv yv kve", public)(1.5, x), POSITIVE),
    Case("elliptic", each("ellipk ellipe", public), UNIT),
    Case("lambertw", public.lambertw, complex_(3, low=0.5)),
    Case("blend", blend, real(3), real(3), UNIT),
    Case("faddeeva", each("erfcx dawsn", public), real(3, low=-1)),
    Case("wofz", public.wofz, complex_(3, low=-1)),
    Case("positive", each("gamma gammasgn loggamma entr exp1 expi spence", public), POSITIVE),
    Case("logit", public.logit, UNIT),
    Case("expn", lambda x: public.expn(3, x), POSITIVE),
    Case("riemann", public.zeta, real(3, low=1.5), order=0),
    Case("beta", each("beta betaln poch owens_t", public), POSITIVE, POSITIVE),
    Case("comb", public.comb, real(3, low=3, high=5), POSITIVE),
    Case("divergences", each("rel_entr kl_div boxcox boxcox1p", public), POSITIVE, POSITIVE),
    Case("gammainc", lambda x: each("gammainc gammaincc", public)(1.5, x), POSITIVE),
    Case("betainc", lambda x: each("betainc betaincc", public)(1.5, 2.5, x), UNIT),
    Case("hyp1f1", lambda x: public.hyp1f1(0.5, 1.5, x), real(3)),
    Case("hyp2f1", lambda x: public.hyp2f1(0.5, 1.2, 2.5, x), real(3, high=0.6)),
    Case("threefry", lambda *xs: [Threefry()(*xs), Threefry(WORD)(*xs)], BLOCKS, BLOCKS),
]
