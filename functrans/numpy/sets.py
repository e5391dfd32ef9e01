"""Sets of values."""

__all__: list[str] = []
