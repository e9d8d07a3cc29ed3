"""A fast feed-forward neural classifier for tables, arrays and sparse matrices."""

import importlib
from typing import TYPE_CHECKING

from ._native import VERSION

if TYPE_CHECKING:
    from ._estimator import KlassaClassifier, load
    from ._report import Report
    from ._results import Explanation, KlassaWarning

__all__ = ["Explanation", "KlassaClassifier", "KlassaWarning", "Report", "load"]
__version__ = VERSION

_MODULE_NAMES = {
    "Explanation": "_results",
    "KlassaClassifier": "_estimator",
    "KlassaWarning": "_results",
    "Report": "_report",
    "load": "_estimator",
}


def __getattr__(name: str) -> object:
    # Importing scikit-learn takes about a second, which the command must not wait for.
    if name not in _MODULE_NAMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_MODULE_NAMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *__all__])
