"""Tests of whether a fitted model suits its data."""
