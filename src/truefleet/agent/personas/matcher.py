"""Pick a persona by the words that it shares with a task. A word that many personas use counts for less."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from itertools import pairwise

from truefleet.agent.personas.files import Persona

# The weight of a word. A one-word name, a proper noun or a strong cue is enough alone; other words are not.
STRONG, WEAK = 3.0, 1.2
MIN_SCORE = 2.0
USER_PERSONA_BOOST = 1.2  # on equal evidence, the user's persona beats a built-in one
LONGEST_TASK = 2_000  # of a longer task, only the start and the end are read
WORD = re.compile(r"[^\W_]+[+#]*")
# As in "with Stripe" and "the App Store", or "CSS" even at the start of a sentence.
PROPER_NOUN = r"(?:(?<=[\w,] |.[(/])|\b(?=[A-Z]\w*[A-Z]))[A-Z]\w*[+#]*(?: [A-Z][a-z]+\b|\.js\b)?"
GO = re.compile(r"Go\b(?<=[a-z,] Go)|go\b(?<=\w\.go)")  # the language, not the verb
ENDING = re.compile(r"(?<=\w{3})(?:ations?|ators?|ating|ated|ates?|ings?|ers?|ed|ies|es|(?<!s)s|e|y)$")
STOPWORDS = """a about after agent all also an analyst and any architect are as assistant at be before best build by can
code create designer developer do does each engineer ensure expert file fix for from handle has have help how i if
implement in including into is it its make master modern must need new not of on one or our out practice pro
proactively project should so specialist specializing such task that the their them then these this to tool up use
used user using we what when where which who why will with work write you your"""


@lru_cache(maxsize=20_000)
def _stem(word: str) -> str:
    stem = ENDING.sub("", word)
    return stem[:-1] if len(stem) > 4 and stem[-1] == stem[-2] else stem


def _terms(text: str) -> list[str]:
    return list(map(_stem, WORD.findall(GO.sub("golang", text).lower())))


def _phrases(texts: Sequence[str]) -> set[str]:
    return {"-".join(_terms(text)) for text in texts}


class Matcher:
    def __init__(self, personas: Sequence[Persona], cues: Mapping[str, str]) -> None:
        """Index the personas' words.

        `cues` maps a name to `STRONG | WEAK` words and hyphenated pairs. Names in the same field share cues, as
        `rust-expert` does with `rust-pro`.
        """
        stop_words = frozenset(_terms(STOPWORDS))
        by_field = {frozenset(_terms(name)) - stop_words: words for name, words in cues.items()}
        claims: defaultdict[str, dict[int, float]] = defaultdict(dict)
        for number, persona in enumerate(personas):
            field = frozenset(_terms(persona.name)) - stop_words
            strong, _, weak = by_field.get(field, "").partition("|")
            is_ours = persona.source == "built-in"
            # Our cues already say which words of our names and descriptions are distinctive.
            name, description = (frozenset(), "") if is_ours else (field, persona.description)
            for terms, weight in (
                (set(_terms(description)) - stop_words, WEAK),
                (_phrases(weak.split()), WEAK),
                (name, STRONG if len(name) == 1 else STRONG / 2),
                (_phrases(re.findall(PROPER_NOUN, description)) - stop_words, STRONG),
                (_phrases(strong.split()), STRONG),
            ):
                for term in terms:
                    claims[term][number] = weight * (1 if is_ours else USER_PERSONA_BOOST)
        self._personas = personas
        self._terms = claims.keys()
        self._weights = cache(lambda term: _shared(claims[term]))  # a run's tasks use few of the terms

    def best(self, task: str) -> Persona | None:
        if len(task) > LONGEST_TASK:
            task = f"{task[: LONGEST_TASK // 2]} {task[-LONGEST_TASK // 2 :]}"
        words = _terms(task)
        scores: dict[int, float] = {}
        # Sorted, so that sums and ties come out the same in every process.
        for term in sorted(self._terms & [*words, *map("-".join, pairwise(words))]):
            for number, weight in self._weights(term):
                scores[number] = scores.get(number, 0) + weight
        # A tie goes to the later persona: the catalogue puts languages after roles.
        score, number = max(zip(scores.values(), scores, strict=True), default=(0, 0))
        return self._personas[number] if score >= MIN_SCORE else None


def _shared(claimants: dict[int, float]) -> list[tuple[int, float]]:
    """Reduce each persona's weight for a term by the number of personas that weigh it about as much."""
    weights = claimants.values()
    rivals = {weight: sum(other * USER_PERSONA_BOOST >= weight for other in weights) for weight in set(weights)}
    return [(number, weight / rivals[weight] ** 0.25) for number, weight in claimants.items()]
