"""Fixed effects: ``absorb(g)``, and the correction for the bias that small groups cause."""
