"""Internal: types, primitives, the tracer, jaxprs, pytrees and errors."""
