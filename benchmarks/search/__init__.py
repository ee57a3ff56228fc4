"""The search on control tasks, and the compiled simulators that it is tuned on."""
