"""A picklable model that also runs in forked processes.

JAX's threads do not survive a fork, so a forked process that uses JAX deadlocks, and `datasets.map`
forks. There the model runs in a subprocess. The executors of `multiprocessing` and loky cannot
replace it: the former re-import the user's script, and neither starts from a daemonic pool worker.
"""

import functools
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any

from situated_jax.errors import InputError

type Build[ArgumentT, ResultT] = Callable[[], Callable[[ArgumentT], ResultT]]

_has_forked_with_jax = False


def _record_fork() -> None:
    global _has_forked_with_jax
    _has_forked_with_jax = "jax" in sys.modules


if hasattr(os, "register_at_fork"):  # Windows never forks
    os.register_at_fork(after_in_child=_record_fork)


def can_use_jax() -> bool:
    """Returns False if JAX was imported in the process from which this one was forked."""
    return not _has_forked_with_jax


class LazyPicklableModel[ArgumentT, ResultT]:
    """A function that pickles as its builder, and is built at most once per process."""

    def __init__(
        self, build: Build[ArgumentT, ResultT], model: Callable[[ArgumentT], ResultT] | None = None
    ) -> None:
        """Takes a hashable, picklable `build`, and its result `model` if it has already run."""
        self._build = build
        self._model = model
        self._process = os.getpid()

    def __call__(self, argument: ArgumentT) -> ResultT:
        if self._model is not None and self._process == os.getpid():
            return self._model(argument)
        return _get_model(os.getpid(), self._build)(argument)

    def __reduce__(self) -> tuple[Any, ...]:
        return LazyPicklableModel, (self._build,)


@functools.cache
def _get_model(process_id: int, build: Build[Any, Any]) -> Callable[[Any], Any]:
    """Builds the model. `process_id` is a cache key, because a fork inherits the cache."""
    return build() if can_use_jax() else _SubprocessModel(build)


class _SubprocessModel:
    """A proxy for a model in a subprocess, which exits when its standard input closes."""

    def __init__(self, build: Build[Any, Any]) -> None:
        self._build = build
        self._lock = threading.Lock()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        )

    def __call__(self, argument: Any) -> Any:
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        with self._lock:
            try:
                pickle.dump((self._build, argument), requests)
                requests.flush()
                reply = pickle.load(replies)
            except EOFError, BrokenPipeError:
                status = self._process.wait()
                raise ChildProcessError(f"the model's process ended with status {status}") from None
        if isinstance(reply, InputError):
            raise reply
        return reply


def _serve() -> None:
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # so that no library prints into a reply
    while True:
        build, argument = pickle.load(sys.stdin.buffer)
        try:
            reply = _get_model(os.getpid(), build)(argument)
        except InputError as error:
            reply = error
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    try:
        _serve()
    except EOFError, BrokenPipeError, KeyboardInterrupt:
        os._exit(0)
