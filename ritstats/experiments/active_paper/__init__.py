"""The experiments of "A Graph-Based Approach for Active Learning in Regression"."""
