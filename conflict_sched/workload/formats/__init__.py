"""A module or folder for each format. Its `read(path, settings)` is listed in `catalogue`."""
