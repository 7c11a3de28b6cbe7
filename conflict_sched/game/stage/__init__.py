"""The stage game, which `nash` solves at each decision."""
