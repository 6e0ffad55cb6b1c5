"""Write `report`'s HTML page about a set of runs, with its figures and tables."""
