"""The edge of the package: every input is checked here, once, and becomes plain arrays."""
