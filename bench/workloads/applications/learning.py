"""Training steps of neural networks and a recommender."""

import numpy as np


def core_transformer_block_grad_float32(ft, rng):
    """Language modelling: one causal attention block, from tokens to the next-token loss."""
    jnp = ft.numpy
    batch, length, width, heads, vocabulary = 8, 64, 128, 4, 256

    def normalise(x):
        return (x - x.mean(-1, keepdims=True)) / jnp.sqrt(x.var(-1, keepdims=True) + 1e-5)

    def loss(p, tokens):
        x = p["embed"][tokens[:, :-1]] + p["position"]
        qkv = jnp.split(normalise(x) @ p["qkv"], 3, axis=-1)
        q, k, v = (part.reshape(batch, length, heads, -1) for part in qkv)
        scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) / (width // heads) ** 0.5
        causal = jnp.tril(jnp.ones((length, length), bool))
        weights = ft.nn.softmax(jnp.where(causal, scores, -jnp.inf))
        x = x + jnp.einsum("bhqk,bkhd->bqhd", weights, v).reshape(x.shape) @ p["out"]
        x = x + ft.nn.gelu(normalise(x) @ p["up"]) @ p["down"]
        log_p = ft.nn.log_softmax(normalise(x) @ p["embed"].T)
        return -jnp.take_along_axis(log_p, tokens[:, 1:, None], axis=-1).mean()

    shapes = {
        "embed": (vocabulary, width),
        "position": (length, width),
        "qkv": (width, 3 * width),
        "out": (width, width),
        "up": (width, 4 * width),
        "down": (4 * width, width),
    }
    p = {name: 0.05 * rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    return ft.value_and_grad(loss), (p, rng.integers(vocabulary, size=(batch, length + 1)))


def core_keyword_convnet_grad_float32(ft, rng):
    """Speech: a small convolutional network that picks a keyword from each spectrogram."""
    jnp = ft.numpy

    def loss(params, x, labels):
        convolutions, readout = params
        for kernel, bias in convolutions:
            x = ft.lax.conv_general_dilated(
                x, kernel, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
            )
            batch, frames, bands, channels = x.shape
            patches = ft.nn.relu(x + bias).reshape(batch, frames // 2, 2, bands // 2, 2, channels)
            x = patches.max(axis=(2, 4))
        log_p = ft.nn.log_softmax(x.reshape(len(x), -1) @ readout)
        return -log_p[jnp.arange(len(labels)), labels].mean()

    def weights(*shape):
        return 0.1 * rng.standard_normal(shape, np.float32)

    convolutions = [(weights(3, 3, m, n), weights(n)) for m, n in [(1, 16), (16, 32)]]
    return ft.value_and_grad(loss), (
        (convolutions, weights(12 * 8 * 32, 12)),
        rng.standard_normal((16, 48, 32, 1), np.float32),
        rng.integers(12, size=16),
    )


def core_recommender_step_float32(ft, rng):
    """Retail: one Adagrad step that ranks each shopper's purchase above a random product."""
    jnp = ft.numpy
    tree_map = ft.tree_util.tree_map
    shoppers, products, factors, batch = 6000, 4000, 32, 4096

    def loss(p, shopper, bought, skipped):
        taste, liked, other = p["shopper"][shopper], p["product"][bought], p["product"][skipped]
        margin = jnp.sum(taste * (liked - other), axis=1) + p["bias"][bought] - p["bias"][skipped]
        penalty = jnp.sum(taste**2 + liked**2 + other**2, axis=1)
        return jnp.sum(0.01 * penalty - ft.nn.log_sigmoid(margin))

    def step(p, squares, *triples):
        value, grads = ft.value_and_grad(loss)(p, *triples)
        squares = tree_map(lambda s, g: s + g**2, squares, grads)
        p = tree_map(lambda w, g, s: w - 0.05 * g / jnp.sqrt(s), p, grads, squares)
        return p, squares, value

    shapes = {"shopper": (shoppers, factors), "product": (products, factors), "bias": products}
    p = {name: 0.1 * rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    squares = {name: np.full(shape, 0.1, np.float32) for name, shape in shapes.items()}
    popularity = 1 / (10 + np.arange(products))
    return step, (
        p,
        squares,
        rng.integers(shoppers, size=batch),
        rng.choice(products, batch, p=popularity / popularity.sum()),
        rng.integers(products, size=batch),
    )


def core_solubility_graph_network_grad_float32(ft, rng):
    """Drug discovery: predict each molecule's solubility by passing messages along its bonds."""
    jnp = ft.numpy
    molecules, elements, bond_kinds, width = 64, 12, 4, 64

    def loss(p, graph, solubility):
        h = p["atom"][graph["element"]]
        for layer in p["layers"]:
            inputs = jnp.concatenate([h[graph["sender"]], p["bond"][graph["kind"]]], axis=1)
            messages = ft.nn.silu(inputs @ layer["message"])
            received = ft.ops.segment_sum(messages, graph["receiver"], len(h))
            h = h + ft.nn.silu(received @ layer["update"] + layer["bias"])
        predicted = ft.ops.segment_sum(h, graph["molecule"], molecules) @ p["readout"]
        return jnp.mean((predicted - solubility) ** 2)

    def weights(*shape):
        return 0.1 * rng.standard_normal(shape, np.float32)

    def layer():
        message, update = weights(width + 16, width), weights(width, width)
        return {"message": message, "update": update, "bias": weights(width)}

    molecule = np.repeat(np.arange(molecules), rng.integers(12, 36, molecules))
    # Bonds to the next atom make chains, and a few to the fifth along close six-membered rings.
    chain = np.flatnonzero(molecule[:-1] == molecule[1:])
    ring = np.flatnonzero(molecule[:-5] == molecule[5:])[::8]
    first, second = np.concatenate([chain, ring]), np.concatenate([chain + 1, ring + 5])
    graph = {
        "element": rng.integers(elements, size=len(molecule)),
        "molecule": molecule,
        "sender": np.concatenate([first, second]),
        "receiver": np.concatenate([second, first]),
        "kind": np.tile(rng.integers(bond_kinds, size=len(first)), 2),
    }
    p = {
        "atom": weights(elements, width),
        "bond": weights(bond_kinds, 16),
        "layers": [layer() for _ in range(3)],
        "readout": weights(width),
    }
    return ft.value_and_grad(loss), (p, graph, rng.standard_normal(molecules, np.float32) - 3)
