"""Backbones for single texts and for pairs of texts."""
