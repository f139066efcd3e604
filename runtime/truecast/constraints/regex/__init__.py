"""The one dialect of regular expressions, shared by the grammar and the validator."""
