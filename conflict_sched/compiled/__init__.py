"""How the simulator uses Numba: states, kernels, hooks between them, and their cache."""
