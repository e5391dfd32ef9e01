"""Programs written for JAX's libraries as their users write them, with no word of functrans.

Each module lists its `CASES`, which return a function and its arguments. Those in `CHAOTIC` are
long Markov chains, which rounding drives apart. Importing a module sets JAX's precision.
"""
