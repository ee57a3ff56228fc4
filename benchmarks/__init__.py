"""Measurements against other libraries. They are run by hand, on an idle machine."""
