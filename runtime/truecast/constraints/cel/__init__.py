"""CEL for `x-rules`. cel-python parses and interprets it, and this package adds exact decimals and a limit on cost."""
