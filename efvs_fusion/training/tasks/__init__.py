"""The loss, example sampler and hyperparameters of each network."""
