"""The `truecast` command, one module per subcommand."""
