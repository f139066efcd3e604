"""The engines that turn token ids and a grammar into tokens."""
