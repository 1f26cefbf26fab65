class Violation(BaseException):
    """A broken promise. It is no Exception, so that the product's handlers let it through."""

    def __init__(self, promise, message):
        super().__init__(f"promise {promise} is broken. {message}" if promise else message)
        self.promise = promise


def require(holds, promise, message):
    if not holds:
        raise Violation(promise, message)
