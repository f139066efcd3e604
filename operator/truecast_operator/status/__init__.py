"""Pure functions from what is observed to the status of a StructuredModel."""
