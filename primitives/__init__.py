"""Internal: every primitive, declared whole."""
