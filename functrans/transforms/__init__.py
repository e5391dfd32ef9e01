"""Internal: jvp, linearize, transpose and batch, each an interpreter of jaxprs."""
