"""How the rows were sampled, and the variance of an estimate that follows from it."""
