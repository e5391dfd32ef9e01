"""The transforms as users call them, on functions of pytrees. Import them from `functrans`."""
