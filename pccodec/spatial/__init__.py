"""Morton keys and nearest neighbours."""
