"""Penalised smooths: the choice of their smoothness, and inference about them."""
