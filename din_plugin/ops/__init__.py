"""Plain tensor functions: the mathematics behind the layers."""
