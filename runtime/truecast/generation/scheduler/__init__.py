"""What requests share, so that none can hurt another. Start at `scheduler`; each other file has one shared thing."""
