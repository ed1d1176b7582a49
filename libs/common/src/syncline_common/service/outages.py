"""Which of MongoDB's errors pass by themselves, or once an operator has seen to it."""

from pymongo.errors import ConnectionFailure, OperationFailure, WriteConcernError

_OUT_OF_DISK_SPACE = 14031


def is_outage(error: BaseException) -> bool:
    """Whether MongoDB is away, changing its primary or out of disk, which says nothing about what was asked of it."""
    if isinstance(error, BaseExceptionGroup):
        return all(map(is_outage, error.exceptions))
    is_full = isinstance(error, OperationFailure) and error.code == _OUT_OF_DISK_SPACE
    return is_full or isinstance(error, ConnectionFailure | WriteConcernError)
