"""`truecast batch`, which sends rows or documents, and can be killed and run again at any time."""
