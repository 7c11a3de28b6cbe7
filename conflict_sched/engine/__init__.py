"""The rules of a run, and the engines that drive them."""
