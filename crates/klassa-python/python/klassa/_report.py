"""Scores, as attributes, as text and as a page."""

import html
import json
import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

from . import _native


class Report:
    """Overall and per-class scores. A notebook shows its page, and `print` its tables.

    Each score is an attribute, such as `accuracy`, `log_loss` or `class_accuracy`. Per-class lists
    follow `classes`. `to_dict` returns them all.
    """

    def __init__(self, report: _native.Report, render_page: Callable[[], str]) -> None:
        self._scores: dict[str, Any] = json.loads(report.to_json())
        self._text = str(report)
        self._render_page = render_page

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._scores:
            raise AttributeError(f"a report has no score {name!r}")
        return self._scores[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._scores]

    def __repr__(self) -> str:
        return self._text

    def __getstate__(self) -> dict[str, Any]:
        return {"_scores": self._scores, "_text": self._text, "_page": self._page}

    @cached_property
    def _page(self) -> str:
        return self._render_page()

    def to_dict(self) -> dict[str, Any]:
        """Returns every score by name."""
        return dict(self._scores)

    def to_html(self) -> str:
        """Returns the page, which has no scripts and makes no requests."""
        return self._page

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the page to `path`."""
        Path(path).write_text(self._page, encoding="utf-8")

    def _repr_html_(self) -> str:
        # The frame keeps the page's styles out of the notebook.
        style = "width: 100%; height: 48em; border: 0"
        return f'<iframe sandbox srcdoc="{html.escape(self._page)}" style="{style}"></iframe>'
