"""Images as inputs: reading them, and the ResNet backbone."""
