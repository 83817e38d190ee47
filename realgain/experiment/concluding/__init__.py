"""From the runs to a verdict."""
