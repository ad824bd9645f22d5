"""The search for the maximum, and the reasons why there may be none."""
