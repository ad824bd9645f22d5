"""Cross-validated comparisons of models, on intervals alone."""
