"""Where points are worked out: in local processes, or on a Dask cluster. Both give them as they finish."""

import contextlib
import subprocess
import sys
import tempfile
from collections.abc import Callable, Generator, Sequence

from softhier.errors import ArgumentError
from softhier.sweeping.point import Point, Result
from softhier.workers import Lost, forked

Finished = Generator[tuple[Point, Result], None, None]
_ATTEMPTS = 3  # for a point whose process dies
_CONNECTING_SECONDS = 10


def run_locally(points: Sequence[Point], jobs: int) -> Finished:
    for attempt in range(1, _ATTEMPTS + 1):
        lost = []
        with contextlib.closing(forked(Point.result, points, jobs)) as outcomes:
            for point, outcome in outcomes:
                result = Result(status="failed", reason=str(outcome)) if isinstance(outcome, Lost) else outcome
                if result.status == "failed" and attempt < _ATTEMPTS:
                    lost.append(point)
                else:
                    yield point, result
        points = lost


def run_on_dask(points: Sequence[Point], address: str, note: Callable[[str], None]) -> Finished:
    """Dask itself gives the points of a worker that dies to the others."""
    try:
        import distributed
    except ImportError:
        raise ArgumentError("--scheduler needs Dask: install softhier with its extra, pip install '.[dask]'") from None

    def in_a_process(point: bytes, attempts: int) -> tuple[bytes, bytes]:
        """DaCe is not safe in a worker's threads. This is sent by value, so the scheduler needs no softhier."""
        for _ in range(attempts):
            with tempfile.TemporaryDirectory() as folder:
                command = [sys.executable, "-m", "softhier.sweeping"]
                done = subprocess.run(command, input=point, capture_output=True, cwd=folder)
            if not done.returncode and b'"status":"failed"' not in done.stdout:
                break
        return done.stdout, done.stderr or b"its process ended with the status %d" % done.returncode

    try:
        client = distributed.Client(address, timeout=_CONNECTING_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ArgumentError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        if not client.nthreads():
            note(f"the scheduler at {address} has no workers yet")
        futures = {
            client.submit(in_a_process, point.model_dump_json().encode(), _ATTEMPTS, pure=False): point
            for point in points
        }
        for future in distributed.as_completed(futures, loop=client.loop):
            try:
                result = _parsed(*future.result())
            except distributed.KilledWorker:
                result = Result(status="failed", reason="every Dask worker that took it has died")
            except Exception as error:
                raise ArgumentError(f"the Dask cluster at {address} has failed: {error}") from None
            yield futures[future], result


def _parsed(printed: bytes, complaint: bytes) -> Result:
    try:
        return Result.model_validate_json(printed.splitlines()[-1])
    except (IndexError, ValueError):
        return Result(status="failed", reason=complaint.decode(errors="replace").strip().splitlines()[-1])
