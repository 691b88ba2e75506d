"""Learning curves as TensorBoard's event files."""

import contextlib
import time
from types import ModuleType

from situated_jax import extras
from situated_jax.runs.learner import Curves
from situated_jax.runs.run import Run
from situated_jax.runs.run_directory import RunFolder


def import_tensorboardx() -> ModuleType:
    """Imports tensorboardX, or raises `InputError` with the command that installs it."""
    return extras.import_extra("tensorboardX", extra="tensorboard")


def write_events(directory: RunFolder, run: Run, curves: Curves) -> None:
    """Writes all of a run's curves so far to its one event file, with the epoch as the step.

    Rewriting the file leaves no duplicate points after a resume. It is not replaced by a rename,
    because a running TensorBoard keeps reading the open file from its last offset.

    Args:
      directory: The run directory.
      run: The run.
      curves: The metrics of each epoch.
    """
    tensorboardx = import_tensorboardx()
    make_event, wall_time = tensorboardx.proto.event_pb2.Event, time.time()
    events = [make_event(wall_time=wall_time, file_version="brain.Event:2")]
    for epoch, point in enumerate(curves, start=1):
        values = [{"tag": metric, "simple_value": value} for metric, value in point.items()]
        events.append(make_event(wall_time=wall_time, step=epoch, summary={"value": values}))
    event_directory = directory.path / "tensorboard" / run.condition / f"seed-{run.seed}"
    event_directory.mkdir(parents=True, exist_ok=True)
    # An absolute path, because tensorboardX takes a prefix such as "s3:" for a remote store.
    path = str((event_directory / "events.out.tfevents.situated").absolute())
    with contextlib.closing(tensorboardx.RecordWriter(path)) as writer:
        for event in events:
            writer.write(event.SerializeToString())
