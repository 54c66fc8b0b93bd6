"""What a column's name says about its whole numbers."""

import re

_KEY = re.compile(r"(?i:(^|[^a-z])(id|key|pk|row_?n(um(ber)?|o)|rowid|index))$|[a-z](Id|ID)$")
_CODE = re.compile(
    r"(?i:(^|[^a-z])(id|key|fk|ref|code|cd|zip|zipcode|postcode|postal_?code|plz|fips|sku|ean|upc|tag)s?)$"
    r"|[a-z](Id|ID|Key|Code)s?$|(?i:^(id|fk|code?)_)"
)


def names_a_key(name: str) -> bool:
    return bool(_KEY.search(name))


def names_codes(name: str) -> bool:
    return bool(_CODE.search(name))
