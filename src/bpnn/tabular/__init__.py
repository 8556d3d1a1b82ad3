"""The steps that `fitting` and `blend` share, from the user's `Settings` to trained networks."""

from bpnn.tabular.settings import Settings

__all__ = ["Settings"]
