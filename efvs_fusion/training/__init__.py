"""Training of the shipped networks: the training loop, one task per network, and their datasets."""
