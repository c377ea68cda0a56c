"""Bare rows of floats, as KITTI and nuScenes ship them."""
