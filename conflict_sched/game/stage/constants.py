"""The constants of the stage game's cost. `benchmarks/fit_nash.py` fits them, and prints these."""

#: docs/game.md has the formulas that they stand in.
CONSTANTS = {
    "price": 0.3,  # P: the price of room on an empty cell whose offered load is 1
    "horizon": 4.0,  # h: arrivals are expected to go on for this many times the time so far
    "caution": 3.0,  # c: of so many slots that are released, one is still free for the job
    "miss": 6.0,  # M: a missed deadline weighs as much as this many typical allowances
    "doubt": 0.15,  # e: the least spread of a finish time's logarithm
}
