# SPDX-License-Identifier: GPL-3.0-or-later
"""Running many tasks on this machine's cores or on a Dask cluster, and picking up where an
interrupted run stopped."""

import hashlib
import logging
import os
import pickle
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, wait
from contextlib import ExitStack, suppress
from functools import cache, cached_property
from itertools import chain, islice
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar

from rfprint import packing
from rfprint.errors import InputError
from rfprint.files import replacing

log = logging.getLogger(__name__)

FORGOTTEN_AFTER_S = 30 * 86400  # nobody resumes a run a month later
Result = TypeVar("Result")


def checkpoint_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "rfprint", "unfinished")


def _stamps(path: Path) -> list[tuple[str, int, int]]:
    """What changes when the file does, or any file in the folder, or a side file of a recording."""
    ends = (".sigmf-data", ".sigmf-meta", ".TXT", ".txt")
    halves = [path.parent / (path.stem + end) for end in ends]
    halves += [path.parent / (path.name + end) for end in (".sigmf-meta", ".hdr")]
    files = sorted(path.rglob("*")) if path.is_dir() else [path, *halves]
    stats = [(file, file.stat()) for file in files if file.is_file() and file.suffix != ".pyc"]
    return [(str(file.absolute()), stat.st_size, stat.st_mtime_ns) for file, stat in stats]


@cache
def _code() -> bytes:
    from rfprint import _core

    return repr([_stamps(Path(__file__).parent), _stamps(Path(_core.__file__))]).encode()


def _name_of(task: Any) -> str:
    """A digest of the task, the files that it names and this release. Nothing is ever unpickled."""

    class Describer(pickle.Pickler):
        def persistent_id(self, value: Any) -> str | None:
            return repr([value, _stamps(value)]) if isinstance(value, Path) else None

    digest = hashlib.sha256(_code())
    describer = Describer(SimpleNamespace(write=digest.update), 4)
    describer.fast = True  # equal tasks give equal bytes, whichever objects they share
    describer.dump(task)
    return digest.hexdigest()


def _with_one_thread(function: Callable[..., Result], *arguments: Any) -> Result:
    """Sums then round alike wherever the task runs."""
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):
        return function(*arguments)


_held: dict[str, Any] = {}


def shared(function: Callable[..., Result], *arguments: Any) -> Result:
    """For an input that many tasks start from, and none changes. A process keeps only the latest,
    until the files that it names change or the run ends."""
    name = _name_of((function, arguments))
    if (result := _held.get(name)) is None:
        _forget()
        result = _held[name] = _with_one_thread(function, *arguments)
    return result


def _forget() -> None:
    _held.clear()


def _follow_parent(parent: int) -> None:
    """A worker must not outlive a run that was killed, and leaves Ctrl-C to that run."""
    import signal
    import threading

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


class Workers:
    """Use it as a context manager. With `checkpoints`, each result is kept in that folder until the
    whole run succeeds, and must be something that `packing` can hold."""

    def __init__(
        self, jobs: int | None = None, scheduler: str | None = None, checkpoints: Path | None = None
    ) -> None:
        if jobs is not None and jobs < 1:
            raise InputError(f"jobs must be 1 or more, or None for every core, not {jobs}")
        self._jobs, self._scheduler = jobs or len(os.sched_getaffinity(0)), scheduler
        self._checkpoints, self._kept = checkpoints, set[Path]()
        self._cleanup = ExitStack()
        self._client: Any = None
        self.resumed = 0

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, failure: Any, *details: Any) -> None:
        _forget()
        self._cleanup.__exit__(failure, *details)
        if self._checkpoints and self._kept and not failure:
            for path in self._checkpoints.iterdir():
                with suppress(FileNotFoundError):  # another run may be tidying too
                    if path in self._kept or time.time() - path.stat().st_mtime > FORGOTTEN_AFTER_S:
                        path.unlink()

    @cached_property
    def _executor(self) -> Executor:
        if self._scheduler:
            return self._cluster()
        from joblib.externals.loky import ProcessPoolExecutor

        # It renews a worker that has grown, as by loading PyTorch, and nothing is lost.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs")
        pool = ProcessPoolExecutor(self._jobs, initializer=_follow_parent, initargs=(os.getpid(),))
        self._cleanup.callback(pool.shutdown, kill_workers=True)
        return pool

    def _cluster(self) -> Executor:
        try:
            from distributed import Client, comm
        except ImportError as error:
            raise InputError(
                "--scheduler needs Dask: install Debian's python3-distributed, or this package's "
                "`dask` extra"
            ) from error
        try:
            comm.resolve_address(self._scheduler)  # a client given nonsense hangs on closing
            client = self._cleanup.enter_context(
                Client(self._scheduler, timeout=10, set_as_default=False)
            )
        except (OSError, ValueError) as error:
            raise InputError(f"no Dask scheduler answers at {self._scheduler}: {error}") from error
        if not client.nthreads():
            log.warning("the cluster has no workers yet; waiting for one")
        self._jobs = max(self._jobs, sum(client.nthreads().values()))
        self._client = client
        self._cleanup.push(self._leave_cluster)
        return client.get_executor(pure=False)

    @property
    def _scheduler_is_lost(self) -> bool:
        return self._client is not None and self._client.status != "running"

    def _leave_cluster(self, _: Any, failure: BaseException | None, __: Any) -> None:
        if not self._scheduler_is_lost:
            with suppress(OSError):
                self._client.run(_forget, on_error="ignore")  # its workers outlive the run
        elif isinstance(failure, Exception):
            raise InputError(
                f"lost the Dask scheduler at {self._scheduler}; when it is back, run the same "
                "command again to resume"
            ) from failure

    def check_can_send(self, value: Any) -> None:
        """For a user's own functions, before any work is done."""
        from joblib.externals.loky.backend.reduction import dumps

        try:
            if self._jobs > 1:
                dumps(value)
        except Exception as error:  # pickling runs the objects' own code
            raise InputError(
                f"a method cannot be sent to other processes ({error}); give jobs=1"
            ) from error

    def map(self, function: Callable[..., Result], tasks: Iterable[tuple]) -> list[Result]:
        return list(self.each(function, tasks))

    def each(self, function: Callable[..., Result], tasks: Iterable[tuple]) -> Iterator[Result]:
        """The results of `function(*task)`, in order, with only a few held at a time."""
        tasks = iter(tasks)
        first = list(islice(tasks, 2))
        is_here = not self._scheduler and (self._jobs == 1 or len(first) < 2)
        running: deque[tuple[Path | None, Future]] = deque()
        for task in chain(first, tasks):
            path = self._checkpoints / _name_of((function, task)) if self._checkpoints else None
            if (future := self._recalled(path)) is not None:
                running.append((None, future))
            elif is_here:
                running.append((path, _finished(_with_one_thread(function, *task))))
            else:
                running.append((path, self._executor.submit(_with_one_thread, function, *task)))
            # Four tasks for each process keep all busy behind a slow one, and little in memory.
            while running and (running[0][1].done() or len(running) > 4 * self._jobs):
                yield self._collected(*running.popleft())
        while running:
            yield self._collected(*running.popleft())

    def _recalled(self, path: Path | None) -> Future | None:
        if path is None or not path.exists():
            return None
        try:
            result = packing.unpack(path)
        except Exception:  # a damaged checkpoint costs only the time to do its task again
            return None
        if path not in self._kept:
            self.resumed += 1
            if self.resumed == 1:
                log.warning("resuming an interrupted run")
        self._kept.add(path)
        return _finished(result)

    def _collected(self, path: Path | None, future: Future) -> Any:
        while not wait([future], timeout=1).done:
            if self._scheduler_is_lost:  # one that shuts down leaves its tasks waiting
                raise ConnectionError
        try:
            result = future.result()
        except Exception as error:
            if isinstance(error, BrokenExecutor) or type(error).__name__ in _LOST_WORK:
                raise InputError(
                    "a worker was killed, perhaps for want of memory; run the same command again "
                    "to resume, with fewer --jobs"
                ) from error
            raise
        if path and self._checkpoints:
            try:
                path.parent.mkdir(0o700, parents=True, exist_ok=True)
                with replacing(path) as file:
                    packing.pack(file, {}, result)
                self._kept.add(path)
            except OSError as error:
                log.warning("this run cannot be resumed if it is interrupted: %s", error)
                self._checkpoints = None
        return result


_LOST_WORK = ("KilledWorker", "CancelledError", "CommClosedError", "FutureCancelledError")


def _finished(result: Any) -> Future:
    future: Future = Future()
    future.set_result(result)
    return future
