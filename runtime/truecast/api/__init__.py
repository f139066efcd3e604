"""The HTTP API. `handler` runs every request. Each dialect parses a body into a Request, and writes the Answers."""
