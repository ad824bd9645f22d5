"""What follows from a maximum: standard errors, tests, residuals and the summary."""
