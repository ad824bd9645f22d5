"""How the rows were sampled: which are independent, and how to hold some of them out."""
