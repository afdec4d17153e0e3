"""The error that bad input raises."""


class InputError(ValueError):
    """Bad input. The message is one line that names the file or argument, the value and the remedy."""
