"""Memory, replicas and cost: `truecast size`."""
