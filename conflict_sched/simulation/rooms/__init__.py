"""Where an accepted claim gets its room: at once, on an offer, in a queue or in a calendar."""
