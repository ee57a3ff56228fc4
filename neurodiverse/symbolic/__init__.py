"""Symbolic regression: evolving networks of sums and powers, and turning them into formulas."""
