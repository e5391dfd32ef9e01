"""Single library functions."""

import numpy as np

TITLE = "Single functions"


def function_convolution_grad(ft, rng):
    def loss(images, filters):
        return ft.numpy.mean(ft.lax.conv_general_dilated(images, filters, (1, 1), "SAME") ** 2)

    return ft.grad(loss, (0, 1)), (
        rng.normal(size=(8, 16, 32, 32)),
        rng.normal(size=(32, 16, 3, 3)),
    )


def function_fft(ft, rng):
    return ft.numpy.fft.fft, (rng.normal(size=(64, 4096)) + 1j * rng.normal(size=(64, 4096)),)


def function_top_k(ft, rng):
    def best(x):
        values, indices = ft.lax.top_k(x, 10)
        # JAX's indices are int32, where functrans has NumPy's index type.
        return values, indices.astype(np.int64)

    return best, (rng.normal(size=(100, 10_000)),)


def function_random_normal(ft, rng):
    return (lambda seed: ft.random.normal(ft.random.key(seed), (1_000_000,))), (rng.integers(100),)
