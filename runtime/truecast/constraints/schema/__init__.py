"""JSON Schema in three stages: resolve it to a graph of nodes, simplify those to unions of cases, and emit rules."""
