"""Internal: the language in which a primitive describes itself to the compiler."""
