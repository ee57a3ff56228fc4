"""Control tasks, XOR and a single step, side by side with neat-python."""
