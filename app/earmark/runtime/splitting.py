"""A network's memory grows with the frames of one call, so many frames are scored in several."""

from collections.abc import Callable, Sequence

from earmark.runtime.scoring import Scores, Span


def count_frames(spans: Sequence[Span]) -> int:
    return sum(len(span.starts) for span in spans)


def halve(spans: Sequence[Span]) -> tuple[Sequence[Span], Sequence[Span]]:
    """Of two frames or more."""
    if len(spans) > 1:
        return spans[: len(spans) // 2], spans[len(spans) // 2 :]
    samples, starts = spans[0]
    first, second = starts[: len(starts) // 2], starts[len(starts) // 2 :]
    frame_and_rest = len(samples) - starts[-1]
    return (
        [Span(samples[: first[-1] + frame_and_rest], first)],
        [Span(samples[second[0] :], second - second[0])],
    )


def score_in_parts(
    score: Callable[[Sequence[Span]], Scores], spans: Sequence[Span], max_frames: int
) -> Scores:
    if count_frames(spans) <= max_frames:
        return score(spans)
    return Scores.join([score_in_parts(score, half, max_frames) for half in halve(spans)])
