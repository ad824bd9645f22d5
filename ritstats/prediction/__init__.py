"""What every fitted distribution offers: quantiles, probabilities, means and imputations."""
