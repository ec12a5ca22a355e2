"""Feature specs that ship with the package."""
