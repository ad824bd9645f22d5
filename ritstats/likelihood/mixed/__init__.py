"""Random effects: the marginal likelihood, its maximum, and what follows from it."""
