"""Rows as points, and the distances between them, without an n × n matrix."""
