"""Running each run in a process of its own, here or on a Dask cluster, so that none inherits another's memory."""

import concurrent.futures
import contextlib
import io
import multiprocessing
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection
from multiprocessing.context import ForkServerContext
from pathlib import Path

from bcde_tf import devices
from bcde_tf.cli.errors import describe
from bcde_tf.runtime import start_tensorflow
from reproduce.running import machine
from reproduce.running.records import Record, Run
from reproduce.running.train import train

POLL_SECONDS = 2
Outcome = Record | str
"""A run's record, or why there is none."""


def _fork_server() -> ForkServerContext:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["reproduce.running.preload"])
    return context


def check_start() -> None:
    """Stop once, and not in every run, if TensorFlow or a wanted GPU is missing. This process must not hold the GPU."""
    with concurrent.futures.ProcessPoolExecutor(1, _fork_server()) as pool:
        try:
            pool.submit(_start).result()
        except (ImportError, concurrent.futures.BrokenExecutor) as error:
            raise RuntimeError(f"TensorFlow does not start on this machine: {error}") from None


def _start() -> None:
    start_tensorflow()
    devices.announce()


def launch(run: Run, data_dir: Path | None, environment: dict[str, str], alone: bool) -> Outcome:
    context = _fork_server()
    # Dask marks its workers as daemons, which may have no children. Ours cannot outlive the worker.
    multiprocessing.current_process().daemon = False
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_child, args=(run, data_dir, environment, alone, sender))
    process.start()
    sender.close()
    process.join()
    with receiver:
        if process.exitcode == 0:
            return Record.read(run.record_file)
        try:
            return str(receiver.recv())
        except EOFError:
            cause = ", as when memory runs out: lower JOBS" if process.exitcode == -9 else ""
            return f"its process ended with status {process.exitcode}{cause}"


class _Titled(io.TextIOBase):
    """A run's messages as whole lines under its name. It is no terminal, so progress is a line a minute, not a bar."""

    def __init__(self, run: Run) -> None:
        self._title, self._stream = f"{run.cell.name}, seed {run.seed}: ", sys.stderr

    def write(self, text: str) -> int:
        self._stream.write("".join(f"{self._title}{line}\n" for line in text.splitlines() if line.strip()))
        self._stream.flush()
        return len(text)


def _child(run: Run, data_dir: Path | None, environment: dict[str, str], alone: bool, errors: Connection) -> None:
    os.environ.update(environment)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    if alone:
        print(f"Training {run.cell.name}, seed {run.seed}", file=sys.stderr, flush=True)
    try:
        with machine.own_gpu(), contextlib.redirect_stderr(sys.stderr if alone else _Titled(run)):
            train(run, data_dir, verbose=not alone or run.recipe != "smoke")
    except (Exception, KeyboardInterrupt) as error:
        errors.send(f"{type(error).__name__}: {describe(error)[:1000]}")
        sys.exit(1)


def _exit_with_parent() -> None:
    """An orphan would keep the run's lock from the process that takes over."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def thread_limit(threads: int | None) -> dict[str, str]:
    return {} if threads is None else {"TF_NUM_INTRAOP_THREADS": str(threads)}


def locally(runs: Sequence[Run], data_dir: Path | None, jobs: int, threads: int) -> Iterator[tuple[Run, Outcome]]:
    """Train `jobs` runs at a time, in order."""
    pool = concurrent.futures.ThreadPoolExecutor(jobs)
    try:
        futures = {pool.submit(launch, run, data_dir, thread_limit(threads), jobs == 1): run for run in runs}
        for future in concurrent.futures.as_completed(futures):
            yield futures[future], str(future.exception() or "") or future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def on_cluster(
    runs: Sequence[Run], data_dir: Path | None, scheduler: str, threads: int | None
) -> Iterator[tuple[Run, Outcome]]:
    """Train one run on each thread of a Dask cluster. A lost worker's run goes to another, however often."""
    try:
        import distributed
    except ImportError:
        raise RuntimeError("SCHEDULER needs Dask: .venv/bin/pip install '.[cluster]'") from None
    environment = thread_limit(threads) | {"REQUIRE_GPU": os.environ.get("REQUIRE_GPU", "0")}
    with distributed.Client(scheduler) as client:

        def submit(run: Run) -> None:
            futures[client.submit(launch, run, data_dir, environment, False, pure=False, priority=-runs.index(run))] = (
                run
            )

        futures: dict[distributed.Future, Run] = {}
        for run in runs:
            submit(run)
        waiting = False
        while futures:
            was_waiting, waiting = waiting, not client.nthreads()
            if waiting and not was_waiting:
                print(f"Waiting for workers at {scheduler}; {len(futures)} runs are left.", file=sys.stderr, flush=True)
            with contextlib.suppress(TimeoutError):
                distributed.wait(list(futures), POLL_SECONDS, "FIRST_COMPLETED")
            for future in [future for future in futures if future.done()]:
                run = futures.pop(future)
                try:
                    outcome = future.result()
                except distributed.KilledWorker:
                    # Dask gives up on a task after a few lost workers, but a run's process cannot end its worker.
                    submit(run)
                    continue
                except Exception as error:
                    outcome = describe(error)
                finally:
                    # Forgotten at once, or Dask would compute it again when the worker that holds it is lost.
                    future.release()
                yield run, outcome
