"""Train or fine-tune one of the networks. `pccodec.training.loop.train` is the way in; it imports torch."""
