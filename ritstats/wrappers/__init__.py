"""For code that handles a user's estimator: what is inside it, and the rows to pass on to it."""
