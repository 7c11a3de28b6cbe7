"""The constants of the stage game's cost. `benchmarks/fit_nash.py` fits them, and prints these."""

#: docs/game.md has the formulas that they stand in.
CONSTANTS = {
    "price": 1.73,  # P: the price of room on an empty cell whose offered load is 1
    "scarcity": 1.45,  # q: how fast that rises as the cell fills
    "steepness": 3.73,  # p: how fast a request's cost rises with its share of the free room
    "rebate": 0.91,  # b: takes most of the cost off a small share
    "horizon": 1.53,  # h: arrivals are expected to go on for this share of the time so far
    "caution": 3.36,  # c: releases must be this many times the room that a job lacks
    "miss": 72.44,  # M: a missed deadline weighs as much as this many typical allowances
    "doubt": 0.31,  # the least spread of a finish time's logarithm
}
