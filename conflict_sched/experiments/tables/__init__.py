"""What comparisons and sweeps share: pairs of arms, pivoted tables, and their figures."""
