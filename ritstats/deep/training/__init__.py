"""The one training loop, for every backbone and loss."""
