"""k-median: choose the rows that minimise the total distance to a labelled row."""
