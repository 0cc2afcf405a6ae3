"""Exact gradients, and the memory that a method needs."""
