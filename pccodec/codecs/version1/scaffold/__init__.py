"""Version 1's scaffold stream: the same network, with planar flags, and output layers that learn batch by batch."""
