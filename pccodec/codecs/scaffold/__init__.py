"""The learned octree coder that the cells and octree modes share."""
