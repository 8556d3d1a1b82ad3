"""The default model, which the manual calls a blend: a few kinds of network, weighted by held-out error."""
