"""The fewest of something that pass a test, where each count tried is dear."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

#: For each count, whether it passes each of some tests, of which a later is never the easier.
Judge = Callable[[Sequence[int]], Iterable[Sequence[bool]]]
Verdicts = dict[int, Sequence[bool]]


def search(judge: Judge, ladder: Iterable[int], least: int) -> Verdicts:
    """Climb until a count passes every test. Then close in on where each test is first passed.

    In the end the count just below the fewest that pass a test has been tried, and has failed it.
    """
    verdicts: Verdicts = {}
    for count in ladder:
        (verdicts[count],) = judge([count])
        if all(verdicts[count]):
            break
    tests = range(len(verdicts[count]))
    while due := sorted({n for test in tests if (n := _next(verdicts, test, least))}):
        verdicts |= zip(due, judge(due), strict=True)
    return dict(sorted(verdicts.items()))


def fewest(verdicts: Mapping[int, Sequence[bool]], test: int) -> int | None:
    return min((count for count, passed in verdicts.items() if passed[test]), default=None)


def _next(verdicts: Verdicts, test: int, least: int) -> int | None:
    if (passing := fewest(verdicts, test)) is None:
        return None
    failing = max((count for count in verdicts if count < passing), default=least - 1)
    return (failing + passing) // 2 if passing - failing > 1 else None


def rungs(first: int, most: int, step: float) -> Iterator[int]:
    """Counts that grow by a factor, and by at least one, and end with `most`."""
    while first < most:
        yield first
        first = max(first + 1, int(first * step))
    yield most
