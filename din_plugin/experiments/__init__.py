"""Training, comparison, tuning and reports."""
