"""Many small clouds at once. As elsewhere, torch is imported only where a network is needed."""

SMALL = 1 << 14  # points: a larger cloud keeps a device busy alone
