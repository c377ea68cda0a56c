"""The search for what `codecs.scan.polar` writes."""
