"""A blend of linear, kernel, neural and tree models."""
