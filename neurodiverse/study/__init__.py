"""Studies: every condition on every data set, as in the thesis's experiment, and the report."""
