"""Many small clouds at once. As elsewhere, torch is imported only where a network is needed."""
