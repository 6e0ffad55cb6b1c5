"""Find, copy, load and check a user's code. `pins.py` ties it, and their data, to a run's id."""
