"""The error raised for anything a user can mend."""


class DinError(ValueError):
    """Bad input or settings. The message names the cause and the way out."""
