"""k-center: choose the rows that minimise the largest distance to a labelled row."""
