"""Population quantities of a fit: statistics of the mixture of its rows' distributions."""
