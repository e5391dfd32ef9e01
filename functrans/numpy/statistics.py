"""Order statistics, correlations and histograms."""

__all__: list[str] = []
