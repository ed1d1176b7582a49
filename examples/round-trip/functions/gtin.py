import syncline


@syncline.function
def valid_gtin(code: str) -> bool:
    """Whether the last digit is the check digit of the others."""
    if not (code.isdecimal() and len(code) in (8, 12, 13, 14)):
        return False
    return sum(int(digit) * (3 if place % 2 else 1) for place, digit in enumerate(reversed(code))) % 10 == 0
