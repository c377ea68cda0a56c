"""Encoding the octree mode."""
