"""The one exception that every layer may raise."""


class UserError(Exception):
    """A problem that the user can mend. The command line prints it without a traceback."""
