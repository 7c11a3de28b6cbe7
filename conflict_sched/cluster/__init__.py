"""Machines, the state of the cell, the commit layer and the audit."""
