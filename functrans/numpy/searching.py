"""Finding and taking elements."""

__all__: list[str] = []
