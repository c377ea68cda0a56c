"""Any column of values as integers that can be predicted, and the way back from them to every bit."""
