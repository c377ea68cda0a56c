"""Many clouds in one file. Its bits are in `pccodec.container.archive`; what needs the codec is here."""
