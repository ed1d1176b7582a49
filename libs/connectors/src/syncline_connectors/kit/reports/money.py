"""Amounts in micros, the millionths of a currency's unit. No float and no rounding comes near them."""

import re
from decimal import Decimal, InvalidOperation

MICROS_SCALE = 6


def from_micros(micros: object) -> Decimal:
    """Of a whole number or its text. An average has a fraction, which is rounded to the nearest micro.

    Raises ValueError.
    """
    exact = _number(micros)
    return _shifted(Decimal(round(exact)), -MICROS_SCALE)


def to_micros(amount: object) -> int:
    """Raises ValueError for what is no number, or is finer than a micro."""
    micros = _shifted(_number(amount), MICROS_SCALE)
    if micros != int(micros):
        raise ValueError(f"has more than {MICROS_SCALE} digits after the point")
    return int(micros)


def _number(given: object) -> Decimal:
    try:
        if not re.fullmatch(r"[-+]?[0-9]{1,40}(\.[0-9]{0,40})?([eE][-+]?[0-9]{1,2})?", str(given)):
            raise InvalidOperation
        return Decimal(str(given))
    except InvalidOperation:
        raise ValueError("is not a number") from None


def _shifted(number: Decimal, places: int) -> Decimal:
    """`scaleb` would round to 28 digits."""
    sign, digits, exponent = number.as_tuple()
    return Decimal((sign, digits, int(exponent) + places))
