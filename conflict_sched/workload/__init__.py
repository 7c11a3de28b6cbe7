"""Jobs: one reader per trace format, and the synthetic generator."""
