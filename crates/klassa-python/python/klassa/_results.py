"""The warning category, and the records that predictions return."""

import sys
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any


class KlassaWarning(UserWarning):
    """A finding about the data or the scores, such as a likely leak or a drifted column."""


@dataclass(frozen=True)
class Explanation:
    """The columns that moved one row's logit furthest from that of the baseline row.

    The logit is the log-odds of `label`, the predicted class. `contributions` maps column names
    to Shapley values, by descending magnitude. With `remainder`, the sum over all other columns,
    they add up to `logit - baseline_logit`.
    """

    label: Any
    contributions: dict[str, float]
    remainder: float
    logit: float
    baseline_logit: float


def emit_warnings(messages: Iterable[str]) -> None:
    """Warns with each of `messages`, at the first caller outside this package."""
    for message in messages:
        frame, level = sys._getframe(), 1
        while frame.f_back and frame.f_globals.get("__package__") == __package__:
            frame, level = frame.f_back, level + 1
        warnings.warn(message, KlassaWarning, stacklevel=level)
