"""The three networks. Importing this package does not import torch; using a network does."""

from pccodec.models.networks import Networks

__all__ = ["Networks"]
