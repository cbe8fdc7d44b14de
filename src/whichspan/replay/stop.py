"""Why a dry run could not go on."""

from typing import Literal

# The net refused something; the code asked for a call that was not recorded; a value is not all there.
Cause = Literal["refused", "parted", "placeholder"]


class Stop(BaseException):
    """Not an ``Exception``, so that the retry loops of the code under test let it through.

    The dry run is told before it is raised, so catching it changes nothing. ``option`` and ``key`` say how to
    get past it, on the command line and in a case.
    """

    def __init__(self, cause: Cause, message: str, *, option: str = "", key: str = "") -> None:
        super().__init__(message)
        self.cause = cause
        self.message = message
        self.option = option
        self.key = key
