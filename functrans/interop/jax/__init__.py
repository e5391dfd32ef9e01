"""Programs written for JAX. JAX traces and differentiates, and functrans compiles its jaxprs."""
