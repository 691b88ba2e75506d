"""SIGINT and SIGTERM handling, which ends a command at any point without a traceback."""

import contextlib
import signal
import sys
import threading
from collections.abc import Iterator
from types import FrameType
from typing import Any

RETRY_SECONDS = 0.05


@contextlib.contextmanager
def handle_signals() -> Iterator[None]:
    """Turns both signals into `KeyboardInterrupt` in the block, so that training can checkpoint.

    After the block, they terminate the process immediately. Python's handler would raise in the
    libraries' exit hooks, which prints a traceback and still exits with status 0.
    """
    signal_numbers = [signal.SIGTERM]
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:  # a shell's background job ignores it
        signal_numbers.append(signal.SIGINT)
    was_interrupted = False

    def raise_interrupt(signal_number: int, frame: FrameType | None) -> None:
        nonlocal was_interrupted
        was_interrupted = True
        raise KeyboardInterrupt

    for signal_number in signal_numbers:
        signal.signal(signal_number, raise_interrupt)
    sys.unraisablehook = _retry_interrupt
    try:
        yield
    except Exception as error:
        if was_interrupted:  # compiled libraries may convert the interrupt into another error
            raise KeyboardInterrupt from error
        raise
    finally:
        for signal_number in signal_numbers:
            signal.signal(signal_number, signal.SIG_DFL)


def _retry_interrupt(unraisable: Any) -> None:
    """Signals again if Python swallowed the interrupt in a finaliser or in JAX's GC callback."""
    if isinstance(unraisable.exc_value, KeyboardInterrupt):
        threading.Timer(RETRY_SECONDS, signal.raise_signal, [signal.SIGTERM]).start()
    else:
        sys.__unraisablehook__(unraisable)
