"""Files that hold fitted models as plain arrays and JSON, and so no code."""
