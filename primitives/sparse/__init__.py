"""Products and solves with a sparse matrix, whose pattern is a constant of the program."""
