"""Linear models of curves: their terms, their two solvers, and their errors."""
