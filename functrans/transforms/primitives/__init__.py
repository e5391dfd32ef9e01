"""The primitives that the transforms emit themselves: sums, selections and changes of shape."""
