"""A progress bar for terminals and notebooks."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

#: Receives the epoch number, the maximum epoch count and the loss.
EpochCallback = Callable[[int, int, float], None]


@contextmanager
def show_progress(verbose: bool | None) -> Iterator[EpochCallback | None]:
    """Yields the callback of a bar. By default, an interactive fit of over 1 s shows it."""
    is_interactive = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
    if not (is_interactive if verbose is None else verbose):
        yield None
        return
    with tqdm(unit="epoch", delay=0 if verbose else 1, leave=bool(verbose)) as bar:

        def show_epoch(number: int, epoch_count: int, loss: float) -> None:
            if number <= bar.n:
                bar.reset()
            bar.total = epoch_count
            bar.set_postfix_str(f"loss {loss:.4f}", refresh=False)
            bar.update(number - bar.n)

        yield show_epoch
