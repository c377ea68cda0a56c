"""Exact fields, column by column, predicted from neighbours and from what is already coded."""
