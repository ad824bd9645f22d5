"""Estimates that assume no family."""
