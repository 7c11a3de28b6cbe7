"""The conflict model, costs, solvers and empirical games."""
