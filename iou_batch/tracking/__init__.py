"""A job over time: its history, gates, comparisons, schedule and clean-up."""
