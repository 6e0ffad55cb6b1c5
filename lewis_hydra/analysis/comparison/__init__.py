"""Set conditions side by side, with tests, tables and figures, as `compare` does."""
