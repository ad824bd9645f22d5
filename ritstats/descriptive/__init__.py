"""Means, quantiles, inequality and poverty straight from intervals, without a regression.

``cells`` estimates the share of each group between knots, and ``curve`` and ``tail`` give the shape
between and beyond them. ``filling`` spreads each row over its own interval by that shape, which
gives the ``pieces`` from which every statistic is read.
"""
