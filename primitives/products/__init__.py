"""Sums of products: contractions, convolutions and Fourier transforms."""
