"""Linear algebra on stacks of matrices: written out when they are tiny, and by LAPACK otherwise."""
