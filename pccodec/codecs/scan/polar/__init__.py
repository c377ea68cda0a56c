"""Points as a range along a direction from one origin: solid-state LiDARs, and scanners with a grid of angles."""
