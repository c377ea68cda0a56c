"""What only files of format version 1 need. It decodes, and never changes."""
