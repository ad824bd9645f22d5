"""From the numpyro model to posterior draws."""
