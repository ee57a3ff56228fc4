"""The thesis's experiment: every condition on every data set, and its report."""
