"""Numerical pieces that the estimators share. They see plain arrays only."""
