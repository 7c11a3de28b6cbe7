"""From a scenario to an equilibrium over sizing rules."""
