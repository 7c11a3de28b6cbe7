"""Room that is booked for later, on machines and on the network's edges."""
