"""Recovering a spinning LiDAR from its points alone. Only the encoder runs this, so a wrong guess costs only bits."""
