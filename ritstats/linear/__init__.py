"""Linear models fitted by a convex loss.

``objective`` states a loss, its penalty and its constraints as ``terms``. ``screening`` finds the
few terms that decide the optimum, with the help of ``newton``, and ``program`` hands those to
cvxpy. ``polish`` certifies the answer, and ``ties`` picks among equal minimisers.
"""
