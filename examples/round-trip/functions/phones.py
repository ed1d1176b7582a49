import re

import syncline


@syncline.function
def international(phone: str, country: str) -> str:
    """Such as +4930123456. `country` is the calling code for a number that has none."""
    written = re.sub(r"\(0\)|[^\d+]", "", phone)
    number = re.sub(r"^0", f"+{country}", re.sub(r"^00", "+", written))
    if not re.fullmatch(r"\+[1-9]\d{6,14}", number):
        raise ValueError("this is not a whole phone number")
    return number
