"""The experiments of "Weakly Supervised Regression with Interval Targets"."""
