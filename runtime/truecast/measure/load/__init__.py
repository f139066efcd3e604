"""How much load a server takes: `truecast bench`."""
