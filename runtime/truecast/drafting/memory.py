"""What the drafter has learnt from earlier answers. Each cache salt has its own, and none leaves the process."""

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

from truecast.drafting.salt import owner

MAX_ENTRIES_PER_SALT = 200_000
MAX_ENTRIES = 600_000
MAX_SALTS = 256

_MAX_COUNT = 30
_GRADES = [
    [6 * min(total.bit_length(), 4) + min(5 * count // max(total, 1), 5) - 6 for count in range(total + 1)]
    for total in range(_MAX_COUNT + 2)
]
UNANIMOUS = _GRADES[8][8]
"""The grade of a follower that has come at least eight times, and is the only one that has."""


class Memory:
    def __init__(self) -> None:
        self.followers: dict[int, Any] = {}
        """For the hash of a context: the commonest follower, its grade, a rival, both counts and the total."""

        self.weights: defaultdict[int, float] = defaultdict(float)
        """For each feature of a guess, how far it has turned out to raise the log odds."""

    def copy(self) -> "Memory":
        memory = Memory()
        memory.followers, memory.weights = self.followers.copy(), self.weights.copy()
        return memory

    def __len__(self) -> int:
        return len(self.followers) + len(self.weights)

    def note(self, contexts: Iterable[int], follower: Any) -> None:
        followers = self.followers
        for context in contexts:
            if (known := followers.get(context)) is None:
                followers[context] = (follower, 5, None, 1, 0, 1)
                continue
            first, _, rival, count, rivals, total = known
            if follower == first:
                if count == total >= 16:
                    continue
                count += 1
            else:
                rival, rivals = follower, rivals + 1 if follower == rival else 1
                if rivals >= count:
                    first, count, rival, rivals = rival, rivals, first, count
            total += 1
            if total > _MAX_COUNT:  # so that newer answers weigh more
                count, rivals, total = (count + 1) // 2, rivals // 2, (total + 1) // 2
            followers[context] = (first, _GRADES[total][count], rival, count, rivals, total)

    def keep(self, is_kept: Callable[[Any], bool]) -> None:
        """Forget the contexts whose commonest follower fails the test."""
        self.followers = {context: known for context, known in self.followers.items() if is_kept(known[0])}

    def loosen(self) -> None:
        """Count each follower at most twice, so that a model with other habits soon overrules it."""
        for context, (first, _, rival, count, rivals, _) in self.followers.items():
            count, rivals = min(count, 2), min(rivals, 1)
            self.followers[context] = (first, _GRADES[count + rivals][count], rival, count, rivals, count + rivals)

    def trim(self) -> None:
        """Forget the oldest entries, a few at a time, so that no step waits for long."""
        if (excess := len(self) - MAX_ENTRIES_PER_SALT) > 0:
            for table in (self.followers, self.weights):
                for key in list(islice(table, len(table) * (excess + 4096) // MAX_ENTRIES_PER_SALT)):
                    del table[key]


class Memories:
    """When there are too many or they are too large, the API key that has most loses the one that it used longest ago.

    So a key that sends many salts cannot make the drafter forget another key's answers.
    """

    def __init__(self, initial: Memory) -> None:
        self._initial = initial
        self._by_salt: OrderedDict[str | None, Memory] = OrderedDict()

    def of(self, salt: str | None) -> Memory:
        memories = self._by_salt
        if salt not in memories:
            memories[salt] = self._initial.copy()
        memories.move_to_end(salt)
        memory = memories[salt]
        while len(memories) > MAX_SALTS:
            self._drop(lambda _: 1)
        while sum(map(len, memories.values())) > MAX_ENTRIES:
            self._drop(len)
        return memory

    def _drop(self, size: Callable[[Memory], int]) -> None:
        shares: Counter[str | None] = Counter()
        for salt, memory in self._by_salt.items():
            shares[owner(salt)] += size(memory)
        largest = max(shares, key=shares.__getitem__)
        del self._by_salt[next(salt for salt in self._by_salt if owner(salt) == largest)]
