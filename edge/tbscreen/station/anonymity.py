"""Keeping patients' names out of typed text. Records go to the lab and can never be erased."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

from tbscreen.store.database import Store
from tbscreen.store.patients import patient_coded, words_in

MASK = "***"

# Shorter ones are more often a particle or a count than a name or a card number.
_LEAST_NAME, _LEAST_NUMBER = 3, 5
_MOST_PARTS_OF_A_NUMBER = 6
_CLITIC = re.compile(r"\b[dl]['’]|['’]s\b")  # as in d'Amina and Okello's


def without_names(store: Store, text: str, patient_code: str = "") -> str:
    """`text`, already tidied, with whatever seems to name a registered patient masked.

    That is any name of the patient concerned; of another, two names together or one with a capital
    in mid-sentence; and anybody's phone, card or TB number.
    """
    typed = text.split()
    bare = (_CLITIC.sub("", token) for token in typed)
    placed = [(place, word) for place, token in enumerate(bare) for word in words_in(token)]
    words = [word for _, word in placed]
    numbers = dict(_possible_numbers(words))
    holders = _patients_with(store, {*words, *numbers.values()})
    patient = patient_coded(store, patient_code)
    own = words_in(patient.name) if patient else []

    found = {at for span, number in numbers.items() if holders[number] for at in span}
    for at, (place, word) in enumerate(placed):
        proper = place > 0 and typed[place] != typed[place].lower() and holders[word]
        if _may_be_a_name(word) and (word in own or proper):
            found.add(at)
    for at, pair in enumerate(pairwise(words)):
        if holders[pair[0]] & holders[pair[1]] and any(map(_may_be_a_name, pair)):
            found |= {at, at + 1}
    masked = {placed[at][0] for at in found}
    return " ".join(MASK if place in masked else token for place, token in enumerate(typed))


def _may_be_a_name(word: str) -> bool:
    return len(word) >= _LEAST_NAME and word.isalpha()


def _possible_numbers(words: Sequence[str]) -> Iterator[tuple[range, str]]:
    """Numbers are stored without their separators, so runs of words are tried joined."""
    for first in range(len(words)):
        for end in range(first + 1, min(first + _MOST_PARTS_OF_A_NUMBER, len(words)) + 1):
            joined = "".join(words[first:end])
            if len(joined) >= _LEAST_NUMBER and not joined.isalpha():
                yield range(first, end), joined


def _patients_with(store: Store, words: Collection[str]) -> defaultdict[str, set[int]]:
    query = "SELECT word, patient FROM patient_words WHERE word IN (SELECT value FROM json_each(?))"
    holders = defaultdict(set)
    for word, patient in store.db.execute(query, (json.dumps(list(words)),)).fetchall():
        holders[word].add(patient)
    return holders
