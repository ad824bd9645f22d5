"""Linear models fitted by a convex loss.

``objective`` states a loss, its penalty and its constraints as a sum of costs, which ``solver``
minimises. ``standard_errors`` gives the covariance, where ``validity`` finds that there is one.
"""
