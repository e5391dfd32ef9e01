"""The first stage: from a jaxpr to the loop IR, with its loops, threads and memory decided."""
