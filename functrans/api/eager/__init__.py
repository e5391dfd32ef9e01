"""Small calls outside `jit`: those that repeat are compiled, and only their speed changes."""
