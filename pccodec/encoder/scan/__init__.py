"""The searches behind a scan tile. A wrong guess costs bits, never correctness."""
