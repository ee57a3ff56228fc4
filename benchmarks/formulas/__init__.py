"""Formulas from data, beside Operon and gplearn: laws found, and error at equal size."""
