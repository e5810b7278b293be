"""Errors that a user can put right. Each message names the cause and, if there is one, the fix.

advice.py says how a message names a keyword or a route.
"""


class SemrecallError(Exception):
    """Base of every error whose message is meant for users. Programs go by its `code`."""

    code = "error"

    def __init__(self, message: str, *, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code or self.code


class InvalidInputError(SemrecallError, ValueError):
    """The request, file or configuration is wrong in itself."""

    code = "invalid_input"


class NotFoundError(SemrecallError):
    """No dataset, batch or run has that name."""

    code = "not_found"


class ConflictError(SemrecallError):
    """The request is well formed but contradicts what is stored."""

    code = "conflict"


class SetupError(SemrecallError):
    """The database or a model cannot be made ready on this machine."""

    code = "setup"


class ServiceError(SemrecallError):
    """The server cannot be reached, refuses the key, or has failed."""

    code = "service"


class BusyError(ServiceError):
    """A request waited too long for its turn. It stored nothing, so it can be sent again."""

    code = "busy"


HTTP_STATUS = {InvalidInputError: 422, NotFoundError: 404, ConflictError: 409}
TOO_LARGE = "too_large"
"""The code of a request that would pass in smaller parts."""
STOPPED = "stopped"
"""The code of work that a cap, a key or a provider has ended early, and that can go on."""
