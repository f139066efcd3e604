"""The life of a serving process: listen, load, follow its schemas, drain."""
