"""Internal: from a jaxpr to machine code."""
