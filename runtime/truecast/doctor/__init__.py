"""Trying, on this machine, each thing that serving rests on."""
