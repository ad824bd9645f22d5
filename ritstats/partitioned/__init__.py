"""Fits to Dask frames, whose rows stay in their partitions.

A sample's columns are ``Lazy`` here: NumPy's row-by-row functions build up an expression, and its
reductions are sums over the partitions. So the estimators' own code runs on them, and the modules
of this package supply only the steps at which it would need all the rows at once.
"""
