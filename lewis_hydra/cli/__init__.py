"""Argument parsing and printing. Data goes to standard output, everything else to standard error."""
