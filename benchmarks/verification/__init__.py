"""Do two handwritten signatures come from one writer? Drott and Hassan-Reza (2015), and ours."""
