"""What steps say besides their results, so that every input is accounted for."""

from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, TypeVar

import msgspec

from recordmill.errors import DataError
from recordmill.formats.scratch import Blob
from recordmill.reporting.rejects import Reject, RejectedRows
from recordmill.schemas.manifest import FileInfo
from recordmill.schemas.profile import LISTED, Duplicate, Sizes, first_of_each_kind
from recordmill.text import printable, some

# Topics of CountedWarnings. The first is only counted.
IGNORED = "ignored"
DUPLICATE_ACROSS_SPLITS = "Copies of an example that is in another split"
CONFLICT = "Identical inputs with different labels"
TORN_GROUP = "Groups that predefined or earlier splits keep in more than one split"

# Names of counters. Carried examples come from the previous version, and not from their files.
FILES_LISTED = "listed"
PROCESSED = "processed"
DUPLICATES = "duplicates"
LEAKS = "leaks"
NEAR_DUPLICATES_FOUND = "near-duplicates"
NEAR_DUPLICATES_ACROSS_SPLITS = "near-duplicates across splits"
CARRIED = "carried"
ERASED = "erased"
NEW_CORRECTIONS = "new corrections"
ANNOTATIONS_READ = "annotations read"
ANNOTATIONS_WRITTEN = "annotations written"
ANNOTATIONS_MENDED = "annotations mended"
MISFITS = "boxes that do not fit their images"

T = TypeVar("T")

_EXAMPLES = 3
_QUESTIONS_SHOWN = 20


class Part(msgspec.Struct, frozen=True):
    """A part of the version's file `name`: these bytes, or those of a scratch file."""

    name: str
    order: str
    data: bytes = b""
    blob: Blob | None = None


class CountedWarning(msgspec.Struct, frozen=True):
    """Cases of something to count. Most topics end as a warning with a few examples."""

    topic: str
    example: str
    count: int = 1


class NamedWarning(msgspec.Struct, frozen=True):
    """Something to warn of in one column or file. A topic's subjects share one warning."""

    topic: str
    subject: str
    detail: str = ""


class DatasetWarning(msgspec.Struct, frozen=True):
    """A warning about the whole dataset."""

    text: str


class Question(msgspec.Struct, frozen=True):
    """Input that has two common readings. It stops the build, together with all other questions.

    The step that yields it goes on with either reading, so that later steps can ask theirs.
    """

    text: str
    """What was found where, and the flag for each reading."""
    topic: str = ""
    """Questions with the same topic have the same answer, so only one of them is asked."""


class Expected(msgspec.Struct, frozen=True):
    """Names that the user gave. Those that no step has Matched end as a warning.

    With `advice`, they end as a question instead.
    """

    topic: str
    names: frozenset[str]
    advice: str = ""


class Matched(msgspec.Struct, frozen=True):
    """Names that were found in the source."""

    topic: str
    names: frozenset[str]


class Guess(msgspec.Struct, frozen=True):
    """Settings that a step chose, for recipe.toml, and the sentence that tells the user."""

    settings: dict[str, Any]
    text: str = ""


class Code(msgspec.Struct, frozen=True):
    """A fact for later builds to act on, which a guess or a warning tells people in a sentence."""

    code: str


class Increment(msgspec.Struct, frozen=True):
    """A number to add up for the step that publishes."""

    name: str
    value: int = 1


class OriginalSize(msgspec.Struct, frozen=True, gc=False):
    """The size of some source images."""

    width: int
    height: int
    count: int = 1


class ObjectSizes(msgspec.Struct, frozen=True):
    """Counts of stored objects by their class, and by 0 for small, 1 for medium or 2 for large."""

    counts: dict[tuple[str, int], int]


Finding = (
    Reject
    | RejectedRows
    | Part
    | CountedWarning
    | NamedWarning
    | DatasetWarning
    | Question
    | Expected
    | Matched
    | Guess
    | Code
    | Increment
    | OriginalSize
    | ObjectSizes
    | FileInfo
    | Duplicate
)


def added_to(split: str) -> str:
    """Name the counter for a split's `added`."""
    return f"added to {split}"


def flagged(flag: str) -> str:
    """Name the counter of the suspects that have a flag."""
    return f"flagged as {flag}"


def counted_warnings(topic: str, examples: Sequence[str], count: int) -> Iterator[CountedWarning]:
    """Yield the warnings for `count` cases, of which `examples` are the first."""
    for number, example in enumerate(examples):
        yield CountedWarning(topic, example, 1 if number else count - len(examples) + 1)


def result_of(step: Generator[Any, None, T]) -> T:
    """Run a generator to its end without keeping its findings, and return its result."""
    while True:
        try:
            next(step)
        except StopIteration as stop:
            result: T = stop.value
            return result


def with_findings(
    step: Generator[Finding, None, T], change: Callable[[Finding], Finding | None]
) -> Generator[Finding, None, T]:
    """Run a generator, and yield what `change` makes of each finding, unless that is None."""
    while True:
        try:
            found = change(next(step))
        except StopIteration as stop:
            result: T = stop.value
            return result
        yield from () if found is None else [found]


class Findings(msgspec.Struct):
    """All of a run's findings. The order in which they were added makes no difference."""

    rejects: list[Reject] = []
    rejected_rows: list[RejectedRows] = []
    parts: list[Part] = []
    counts: Counter[str] = msgspec.field(default_factory=Counter)
    examples: dict[str, list[str]] = {}
    named: set[NamedWarning] = set()
    texts: set[str] = set()
    questions: dict[str, str] = {}
    expected: dict[tuple[str, str], str] = {}
    """The advice for each topic and name."""
    matched: set[tuple[str, str]] = set()
    guesses: list[Guess] = []
    codes: set[str] = set()
    counters: Counter[Any] = msgspec.field(default_factory=Counter)
    sizes: Sizes = msgspec.field(default_factory=Sizes)
    object_sizes: Counter[tuple[str, int]] = msgspec.field(default_factory=Counter)
    files: list[FileInfo] = []
    """Those that workers have written into the draft themselves."""
    duplicates: list[Duplicate] = []
    """At least those that the profile will name."""

    def add(self, finding: Finding) -> None:
        """Take in one finding."""
        match finding:
            case OriginalSize():
                self.sizes.add(finding.width, finding.height, finding.count)
            case ObjectSizes():
                self.object_sizes.update(finding.counts)
            case FileInfo():
                self.files.append(finding)
            case Duplicate():
                self._list([finding])
            case Reject():
                self.rejects.append(finding)
            case RejectedRows():
                self.rejected_rows.append(finding)
            case Part():
                self.parts.append(finding)
            case CountedWarning():
                self._count(finding.topic, finding.count, [finding.example])
            case NamedWarning():
                self.named.add(finding)
            case DatasetWarning():
                self.texts.add(finding.text)
            case Question():
                self._ask(finding.topic or finding.text, finding.text)
            case Expected():
                self.expected |= {(finding.topic, name): finding.advice for name in finding.names}
            case Matched():
                self.matched.update((finding.topic, name) for name in finding.names)
            case Code():
                self.codes.add(finding.code)
            case Increment():
                self.counters[finding.name] += finding.value
            case Guess() if finding not in self.guesses:
                self.guesses.append(finding)

    def noted(self, finding: Finding) -> Finding:
        """Take in a finding, and return it."""
        self.add(finding)
        return finding

    def update(self, other: "Findings") -> None:
        """Take in all of another's findings."""
        self.rejects += other.rejects
        self.rejected_rows += other.rejected_rows
        self.parts += other.parts
        self.named |= other.named
        self.texts |= other.texts
        self.expected |= other.expected
        self.matched |= other.matched
        self.codes |= other.codes
        self.counters.update(other.counters)
        self.sizes.update(other.sizes)
        self.object_sizes.update(other.object_sizes)
        self._list(other.duplicates)
        self.files += other.files
        for topic, text in other.questions.items():
            self._ask(topic, text)
        for guess in other.guesses:
            self.add(guess)
        for topic, count in other.counts.items():
            self._count(topic, count, other.examples[topic])

    @property
    def rejected(self) -> int:
        """How many inputs were left out."""
        return len(self.rejects) + sum(rows.count for rows in self.rejected_rows)

    def raise_questions(self) -> None:
        """Raise a DataError that asks all questions, if there are any."""
        unmatched = defaultdict(list)
        for topic, name in sorted(self.expected.keys() - self.matched):
            unmatched[topic, self.expected[topic, name]].append(name)
        texts = sorted(self.questions.values()) + [
            f"{topic}: {some(names, 10)}. {advice}"
            for (topic, advice), names in unmatched.items()
            if advice
        ]
        if len(texts) == 1:
            raise DataError(texts[0])
        if texts:
            heading = f"The input can be read in more than one way, in {len(texts):,} places:"
            lines = [f"  {number}. {text}" for number, text in enumerate(texts, 1)]
            if len(lines) > _QUESTIONS_SHOWN:
                lines[_QUESTIONS_SHOWN:] = [f"  and {len(lines) - _QUESTIONS_SHOWN:,} more."]
            raise DataError("\n".join([heading, *lines]))

    def settings(self) -> dict[str, Any]:
        """Return the guessed settings, less any that were guessed in two ways."""
        guessed = [setting for guess in self.guesses for setting in guess.settings.items()]
        chosen = dict(guessed)
        disputed = {name for name, value in guessed if value != chosen[name]}
        return {name: value for name, value in chosen.items() if name not in disputed}

    def warnings(self) -> list[str]:
        """Return a sentence for each thing that the user should look into."""
        sentences = sorted(self.texts)
        for topic in sorted(self.counts.keys() - {IGNORED}):
            count, examples = self.counts[topic], self.examples[topic]
            more = ", ..." if count > len(examples) else ""
            sentences.append(f"{topic}: {count:,} ({printable(', '.join(examples))}{more}).")
        topics: dict[str, dict[str, str]] = {}
        named = self.named | {NamedWarning(*each) for each in self.expected.keys() - self.matched}
        for topic, subject, detail in sorted(map(msgspec.structs.astuple, named)):
            topics.setdefault(topic, {}).setdefault(subject, detail and f" ({detail})")
        for topic, subjects in topics.items():
            sentences.append(f"{topic}: {some(map(''.join, subjects.items()), 10)}.")
        return sentences

    def _ask(self, topic: str, text: str) -> None:
        self.questions[topic] = min(text, self.questions.get(topic, text))

    def _list(self, duplicates: list[Duplicate]) -> None:
        self.duplicates += duplicates
        if len(self.duplicates) > 10 * LISTED:
            self.duplicates = first_of_each_kind(self.duplicates)

    def _count(self, topic: str, count: int, examples: list[str]) -> None:
        self.counts[topic] += count
        self.examples[topic] = sorted(self.examples.get(topic, []) + examples)[:_EXAMPLES]
