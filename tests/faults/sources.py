"""What the load's tasks have in common."""

import itertools
from collections import Counter

RECORDS = 150
COMMON = {"key": "sku", "mapping": {"sku": "sku", "price": "price"}, "chunk_size": 8}
CALLED = {"schedule": "webhook", "webhook": {"merge": True}}
MIRRORED = {"on_missing": "delete", "removal_guard": {"percent": 100}}
"""A task that was held up for long finds many records gone at once."""
TABLE = """
    create table {0} (id serial primary key, sku text, price integer);
    create trigger note after insert or update or delete on {0} for each row execute function note();
"""


class Source:
    """A key that has left never comes back, so a second insert of it is a fault, unless its table was emptied."""

    def __init__(self, chance, size=RECORDS):
        self._chance, self._numbers, self._size = chance, itertools.count(), size
        self.prices, self.gone = {}, set()

    def change(self):
        """The new prices, with None for a record that has left. There are few, so that records return to old ones."""
        chosen = self._chance.sample(sorted(self.prices), 16) if self.prices else []
        changes = dict.fromkeys(chosen[:4]) | {sku: self._chance.randrange(3) for sku in chosen[4:]}
        changes |= {f"sku-{next(self._numbers)}": 0 for _ in range(4 if chosen else self._size)}
        self.prices = {sku: price for sku, price in (self.prices | changes).items() if price is not None}
        self.gone.update(chosen[:4])
        return changes


def differing(name, wanted, found):
    wanted, found = Counter(wanted), Counter(found)
    lacking = [f"{name}: the destination lacks {row}." for row in wanted - found]
    return lacking + [f"{name}: the source lacks {row}." for row in found - wanted]
