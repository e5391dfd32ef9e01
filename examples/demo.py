"""Derivatives of any order, then a network trained by a compiled gradient of a gradient."""

import math
import sys
import time
from itertools import pairwise

import mpmath
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from tqdm import trange

import functrans as ft
import functrans.numpy as jnp

LAYERS = (64, 128, 10)
EPOCHS, BATCH = 100, 64
LEARNING_RATE, MOMENTUM, PENALTY = 0.1, 0.9, 0.02
REQUIRED_ACCURACY = 0.96


def show_derivatives_of_tanh():
    print("Nested grads of tanh. At 20, the textbook slope 1 - tanh(x)**2 rounds to 0.\n")
    print(f"{'x':>5} {'order':>6} {'functrans':>24} {'exact':>24}")
    for x in (0.5, 20.0):
        derivative = jnp.tanh
        for order in range(1, 7):
            derivative = ft.grad(derivative)
            with mpmath.workdps(60):
                exact = float(mpmath.diff(mpmath.tanh, x, order))
            print(f"{x:5} {order:6} {derivative(x):24.15e} {exact:24.15e}")


def show_order_one_hundred():
    print("\nTaylor mode: the derivatives of tanh at 0.5, from one sweep.\n")
    print(f"{'order':>12} {'functrans':>24} {'exact':>24}")
    coefficients = ft.jit(ft.taylor(jnp.tanh, 100))(0.5)
    for order in (10, 30, 100):
        found = coefficients[order] * float(math.factorial(order))
        with mpmath.workdps(60):
            exact = float(mpmath.diff(mpmath.tanh, 0.5, order))
        print(f"{order:12} {found:24.15e} {exact:24.15e}")
        if not math.isclose(found, exact, rel_tol=1e-11):
            sys.exit("They differ.")


def initial_layers(rng):
    return [
        {"weights": rng.normal(size=(m, n)) / np.sqrt(m), "bias": np.zeros(n)}
        for m, n in pairwise(LAYERS)
    ]


def logits(layers, pixels):
    *hidden, last = layers
    for layer in hidden:
        pixels = jnp.tanh(pixels @ layer["weights"] + layer["bias"])
    return pixels @ last["weights"] + last["bias"]


def cross_entropy(layers, pixels, label):
    return -ft.nn.log_softmax(logits(layers, pixels))[label]


def loss(layers, images, labels):
    """The cross-entropy, plus a penalty on how fast it changes with each image's pixels."""
    with_slope = ft.value_and_grad(cross_entropy, argnums=1)
    errors, slopes = ft.vmap(with_slope, in_axes=(None, 0, 0))(layers, images, labels)
    return jnp.mean(errors + PENALTY * jnp.sum(slopes**2, axis=1))


@ft.jit
def step(layers, velocity, images, labels):
    value, gradient = ft.value_and_grad(loss)(layers, images, labels)
    velocity = ft.tree.map(lambda v, g: MOMENTUM * v - LEARNING_RATE * g, velocity, gradient)
    return ft.tree.map(jnp.add, layers, velocity), velocity, value


def train(images, labels):
    rng = np.random.default_rng(0)
    layers = initial_layers(rng)
    velocity = ft.tree.map(jnp.zeros_like, layers)
    batches = len(images) // BATCH

    start = time.perf_counter()
    step.lower(layers, velocity, images[:BATCH], labels[:BATCH]).compile()
    print(f"The step was ready as native code in {time.perf_counter() - start:.2f} s.", flush=True)

    for _ in (progress := trange(EPOCHS, unit="epoch", file=sys.stdout)):
        total = 0.0
        for rows in rng.permutation(len(images))[: batches * BATCH].reshape(batches, BATCH):
            layers, velocity, value = step(layers, velocity, images[rows], labels[rows])
            total += value
        progress.set_postfix(loss=f"{total / batches:.4f}", refresh=False)
    return layers


def main():
    show_derivatives_of_tanh()
    show_order_one_hundred()

    # Alpaydin and Kaynak's handwritten digits, from the UCI repository, as scikit-learn ships them.
    images, labels = load_digits(return_X_y=True)
    images, held_images, labels, held_labels = train_test_split(
        images / 16, labels, test_size=0.25, stratify=labels, random_state=0
    )
    print(f"\nTraining a tanh network on {len(images)} digits, with a gradient penalty.")
    layers = train(images, labels)

    accuracy = jnp.mean(jnp.argmax(logits(layers, held_images), axis=1) == held_labels)
    print(f"Accuracy on {len(held_images)} held-out digits: {accuracy:.1%}")
    if not accuracy >= REQUIRED_ACCURACY:
        sys.exit(f"That is below the required {REQUIRED_ACCURACY:.0%}.")


if __name__ == "__main__":
    main()
