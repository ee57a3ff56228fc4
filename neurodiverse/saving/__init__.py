"""Model files: JSON that holds all that prediction needs, and runs no code when it is opened."""
