"""Run independent jobs through joblib, with a progress bar."""

from collections.abc import Callable
from typing import Any

from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm


class _ParallelWithBar(Parallel):
    """Reports through joblib's own hook, as not every backend can yield results."""

    bar: tqdm

    def print_progress(self) -> None:
        self.bar.update(self.n_completed_tasks - self.bar.n)


def run_jobs(
    task: Callable[[Any, Any], Any],
    shared: Any,
    jobs: list,
    n_jobs: int | None,
    verbose: int,
    prefer: str | None = None,
) -> list:
    """Return `task(shared, job)` for each job, through joblib.

    `shared` is what all jobs read, such as the data. `verbose` shows a progress bar.
    """
    parallel = _ParallelWithBar(n_jobs=n_jobs, prefer=prefer)
    with tqdm(desc="Cross-validation", total=len(jobs), disable=not verbose) as bar:
        parallel.bar = bar
        return parallel(delayed(task)(shared, job) for job in jobs)
