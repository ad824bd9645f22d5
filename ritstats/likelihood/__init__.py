"""The generative interval likelihood: families, maximum likelihood and the posterior."""
