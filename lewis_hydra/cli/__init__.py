"""Argument parsing and printing. Data goes to standard output, the rest to standard error."""
