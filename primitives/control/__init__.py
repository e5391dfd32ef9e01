"""Loops and branches. Their rules are ordinary functions, traced into loops and branches again."""
