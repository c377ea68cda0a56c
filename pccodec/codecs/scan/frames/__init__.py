"""Geometry models for a sensor's frames: spinning LiDAR and depth cameras."""
