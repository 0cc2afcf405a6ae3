"""Prompts for a real model, built in or read from a file. Loads no torch."""
