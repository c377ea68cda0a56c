"""Many clouds in one file. Its bits are in `pccodec.format.archive`; what needs the codec is here."""
