"""One frozen config in, one finished folder out."""
