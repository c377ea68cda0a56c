"""Many clouds: batches, archives, recordings, bags and streams."""
