"""The tables of a scenario file, with each key's default and range."""
