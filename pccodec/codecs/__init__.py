"""The tile modes, as formats/ specifies them. Frozen: released files depend on every constant here."""
