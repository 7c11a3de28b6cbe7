"""A scenario: its tables of keys, how it is read, and which of its values combine."""
