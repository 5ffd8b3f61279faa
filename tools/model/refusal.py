"""The one kind of error that the tools show without a traceback."""


class Refusal(Exception):
    """A reason not to go on, ready to show: it names the cause and the cure."""
