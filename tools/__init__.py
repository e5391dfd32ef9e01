"""Programs for maintainers, each of which rewrites a generated file."""
