"""What a launch raises."""


class Fault(BaseException):
    """Not an Exception, so that no fallback swallows it."""
