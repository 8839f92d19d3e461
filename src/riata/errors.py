"""The errors and warnings that callers may want to catch by kind."""


class SeparationError(ValueError):
    """Unpenalised columns predict some responses perfectly, so no finite optimum exists."""


class AccuracyWarning(UserWarning):
    """A result missed its accuracy bound, or could not be proven optimal."""


class DataWarning(UserWarning):
    """Something in the data was handled in a way that the user should know about."""
