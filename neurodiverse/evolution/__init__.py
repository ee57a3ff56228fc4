"""The DEAP loop, its operators, signatures and complexification."""
