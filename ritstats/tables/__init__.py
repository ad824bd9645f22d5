"""Models side by side, for Jupyter, LaTeX and Word."""
