"""Errors that a user can put right. Each message names the cause and, if there is one, the fix."""


class SemrecallError(Exception):
    """Base of every error whose message is meant for users."""


class InvalidInputError(SemrecallError, ValueError):
    """The request, file or configuration is wrong in itself."""


class NotFoundError(SemrecallError):
    """No dataset, batch or run has that name."""


class ConflictError(SemrecallError):
    """The request is well formed but contradicts what is stored."""


class SetupError(SemrecallError):
    """The database or a model cannot be made ready on this machine."""


class ServiceError(SemrecallError):
    """The server cannot be reached, refuses the key, or has failed."""


class BusyError(ServiceError):
    """A request waited too long for its turn. It stored nothing, so it can be sent again."""


HTTP_STATUS = {InvalidInputError: 422, NotFoundError: 404, ConflictError: 409}
BUSY_PROBLEM = "urn:semrecall:busy"
"""The `type` of the 503 that a `BusyError` becomes."""
