"""The default model: a few kinds of network, each trained on folds, weighted by their held-out errors."""
