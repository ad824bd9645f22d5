"""Raw tables for the predictive models: gaps, dates, long factors, text and sparse matrices."""
