"""Loops and branches of users' functions, which `functrans.lax` exports."""
