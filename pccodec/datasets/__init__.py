"""Many clouds at once: batches and archives."""
