"""Minimise a sum of piecewise linear or quadratic ``costs`` exactly.

For a dense design, ``screening`` finds the few terms that decide the optimum, with the help of
``smoothing``, and ``program`` hands those to cvxpy. ``active_set`` certifies the answer, and
``ties`` picks among equal minimisers. A design with long factors goes to ``interior_point``.
"""
