"""Hands runs to local cores or to a Dask cluster, and yields each as it ends."""

from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any

from hmpc_ros.errors import HmpcError
from hmpc_ros.experiments.episodes import Run
from hmpc_ros.experiments.worker import Job, Worker, fly_once
from hmpc_ros.residuals.model import Model

Ended = tuple[Job, Run, Model | None]
_CONNECT_WITHIN, _WORKER_WITHIN = 5, 60  # s


def on_cores(jobs: Sequence[Job], count: int, on_episode: Callable[[Job], None]) -> Generator[Ended, None, None]:
    workers = [Worker() for _ in range(count)]
    idle = deque(workers)  # There is one for each thread, so it never runs out.

    def fly(job: Job) -> Ended:
        worker = idle.popleft()
        try:
            return job, *worker.fly(job, lambda: on_episode(job))
        finally:
            idle.append(worker)

    threads = ThreadPoolExecutor(count)
    try:
        for future in as_completed([threads.submit(fly, job) for job in jobs]):
            yield future.result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.interrupt()
        threads.shutdown()
        for worker in workers:
            worker.close()


def connect(address: str) -> Any:
    """A Dask client of a cluster that has a worker."""
    try:
        from distributed import Client
    except ImportError:
        raise HmpcError('--scheduler needs Dask. Install it with: pip install "dask[distributed]"') from None
    try:
        client = Client(address, timeout=_CONNECT_WITHIN, set_as_default=False)
    except (OSError, ValueError, TypeError):
        raise HmpcError(
            f"No Dask scheduler answers at {address}. Start one with: dask scheduler; then pass the address it prints."
        ) from None
    try:
        client.wait_for_workers(1, timeout=_WORKER_WITHIN)
    except OSError:
        client.close()
        raise HmpcError(f"The scheduler has no workers. Start one with: dask worker {address}") from None
    return client


def on_cluster(jobs: Sequence[Job], client: Any) -> Generator[Ended, None, None]:
    from distributed import as_completed as as_completed_on_cluster

    pending = {client.submit(fly_once, job, pure=False): job for job in jobs}
    for future in as_completed_on_cluster(list(pending), loop=client.loop):
        try:
            run, model = future.result()
        except Exception as error:  # whatever the cluster raises loses this run alone
            run, model = Run("crashed", f"on the cluster, {type(error).__name__}: {error}"[:300]), None
        yield pending.pop(future), run, model
        future.release()
