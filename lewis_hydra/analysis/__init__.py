"""Turn the runs of a store into rows, statistics, comparisons, figures and the report."""
