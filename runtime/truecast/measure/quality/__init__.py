"""What a constraint does to the content of answers: `truecast eval`."""
