"""What is fitted: the rows as observed, the linear predictors, and their log-likelihood."""
