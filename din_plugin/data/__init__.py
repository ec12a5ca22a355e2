"""From raw logs to samples."""
