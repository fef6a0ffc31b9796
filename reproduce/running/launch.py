"""Running each run in a process of its own, here or on a Dask cluster, so that none inherits another's memory."""

import concurrent.futures
import multiprocessing
import os
import queue
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection
from multiprocessing.context import ForkServerContext
from pathlib import Path

from bcde_tf.cli.errors import describe
from reproduce.running import machine
from reproduce.running.records import Record, Run
from reproduce.running.train import train

Outcome = Record | str
"""A run's record, or why there is none."""


def _fork_server() -> ForkServerContext:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["reproduce.running.preload"])
    return context


def probe() -> dict[str, float]:
    """`machine.speed`, and the seconds to start TensorFlow. In a child, since this process must not hold the GPU."""
    started = time.monotonic()
    with concurrent.futures.ProcessPoolExecutor(1, _fork_server()) as pool:
        try:
            pool.submit(os.getpid).result()
            return {"startup": time.monotonic() - started} | pool.submit(machine.speed).result()
        except (ImportError, concurrent.futures.BrokenExecutor) as error:
            raise RuntimeError(f"TensorFlow does not start on this machine: {error}") from None


def launch(run: Run, data_dir: Path | None, environment: dict[str, str], verbose: bool) -> Outcome:
    context = _fork_server()
    # Dask marks its workers as daemons, which may have no children. Ours cannot outlive the worker.
    multiprocessing.current_process().daemon = False
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_child, args=(run, data_dir, environment, verbose, sender))
    process.start()
    sender.close()
    process.join()
    with receiver:
        if process.exitcode == 0:
            return Record.read(run.record_file)
        try:
            return str(receiver.recv())
        except EOFError:
            return f"its process ended with status {process.exitcode}"


def _child(run: Run, data_dir: Path | None, environment: dict[str, str], verbose: bool, errors: Connection) -> None:
    os.environ.update(environment)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        train(run, data_dir, verbose)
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


def locally(
    runs: Sequence[Run], data_dir: Path | None, jobs: int, threads: int, gpus: int
) -> Iterator[tuple[Run, Outcome]]:
    """Train `jobs` runs at a time, in order, dealing the GPUs out among them."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(gpus)))).split(",")
    slots: queue.SimpleQueue[dict[str, str]] = queue.SimpleQueue()
    for job in range(jobs):
        slots.put(thread_limit(threads) | ({"CUDA_VISIBLE_DEVICES": visible[job % gpus]} if gpus else {}))

    def in_slot(run: Run) -> Outcome:
        environment = slots.get()
        try:
            return launch(run, data_dir, environment, verbose=jobs == 1 and run.recipe != "smoke")
        finally:
            slots.put(environment)

    pool = concurrent.futures.ThreadPoolExecutor(jobs)
    try:
        futures = {pool.submit(in_slot, run): run for run in runs}
        for future in concurrent.futures.as_completed(futures):
            yield futures[future], str(future.exception() or "") or future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def on_cluster(
    runs: Sequence[Run], data_dir: Path | None, scheduler: str, threads: int | None
) -> Iterator[tuple[Run, Outcome]]:
    """Train one run on each thread of a Dask cluster. Dask gives a lost worker's run to another."""
    try:
        import distributed
    except ImportError:
        raise RuntimeError("SCHEDULER needs Dask: .venv/bin/pip install '.[cluster]'") from None
    with distributed.Client(scheduler) as client:
        futures = {
            client.submit(launch, run, data_dir, thread_limit(threads), False, pure=False, priority=-place): run
            for place, run in enumerate(runs)
        }
        for future in distributed.as_completed(list(futures)):
            try:
                outcome = future.result()
            except Exception as error:
                outcome = describe(error)
            # Forgotten at once, or Dask would compute it again when the worker that holds it is lost.
            run = futures.pop(future)
            future.release()
            yield run, outcome
