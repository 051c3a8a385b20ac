"""All checks on rows: listed for the user, or enforced for a tool."""

import inspect
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Protocol

import numpy as np

from sklearn_lld._identities.findings import Finding
from sklearn_lld._identities.labels import catch_alls, wrong_labels
from sklearn_lld._identities.mates import Mates, clumps, find_mates
from sklearn_lld._identities.packed import refuse_packed_bits
from sklearn_lld._identities.roles import Roles
from sklearn_lld._identities.sampling import mated_pairs, some
from sklearn_lld._identities.spread import NoiseUnits
from sklearn_lld._identities.values import WILD, keys, placeholders, wild_values

# A tool checks the labels of about this many rows, each against this many strangers.
# That shows 1% of wrong labels, at a small part of any tool's cost.
N_CHECKED, N_STRANGERS = 4096, 128


class Distances(Protocol):
    """How a tool compares rows, given their numbers."""

    def compare(self, probes: np.ndarray, templates: np.ndarray) -> np.ndarray:
        """From each probe to each template, (n_probes, n_templates)."""

    def floors(self, rows: np.ndarray) -> np.ndarray:
        """The distance of a perfect match to each row, (n_rows,)."""


def check_identities(
    X: np.ndarray | None,
    roles: Roles,
    used: np.ndarray,
    variances: np.ndarray | None = None,
    metric: Distances | None = None,
    wild: float = WILD,
) -> None:
    """Raise on unmistakable faults, and warn of likely ones.

    Parameters
    ----------
    X : ndarray of shape (n, d) or None
        The embeddings, or None if there are only their distances.
    roles : Roles
        Whose they are.
    used : ndarray of shape (n,)
        Mask of the rows that the tool uses, which has no copies. The rest do no harm.
    variances : ndarray of shape (n, d), default=None
        Their noise, if the user stated it.
    metric : Distances, default=None
        None compares rows of X in units of their noise.
    wild : float, default=WILD
        Median deviations beyond which a value can harm the tool.
    """
    if X is not None:
        if metric is None:  # A tool's own metric may well take such codes.
            refuse_packed_bits(X, roles.ids)
        else:  # Without one, a key gets no weight or is reported as free of noise.
            enforce(keys(X, roles.ids))
        found = faults(X, roles, variances, wild)
        enforce(each for each in found if used[each.rows].any())
    if metric is None:
        a, b = mated_pairs(roles.ids)
        if X is None or not len(a):
            return
        with np.errstate(over="ignore"):
            metric = NoiseUnits(X, a, b)
    mates = find_mates(roles, _rows_of_some_identities(roles.ids, used), metric.compare)
    enforce(doubts(mates, roles, metric, N_STRANGERS))


def faults(
    X: np.ndarray,
    roles: Roles | None = None,
    variances: np.ndarray | None = None,
    wild: float = WILD,
) -> list[Finding]:
    """Wild values, placeholder rows and, given identities, a catch-all among them."""
    ids = None if roles is None else roles.ids
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        found = [*wild_values(X, ids, variances, wild), *placeholders(X, ids)]
        return found if roles is None else [*found, *catch_alls(X, roles)]


def doubts(
    mates: Mates,
    roles: Roles,
    metric: Distances,
    n_strangers: int,
    sound: np.ndarray | bool = True,
) -> Iterator[Finding]:
    """Wrong labels, and occasions that the user did not state.

    Rows are judged against `n_strangers` of those that the mask `sound` keeps.
    """
    if not len(mates.rows):
        return
    probes, templates = (
        some(np.flatnonzero(side & sound), n_strangers)
        for side in (roles.can_search, roles.can_enrol)
    )
    yield from wrong_labels(mates, roles, metric.compare, probes, templates)
    if roles.occasions is None:
        yield from clumps(mates, roles, metric.floors(mates.rows)[:, None])


def enforce(findings: Iterable[Finding]) -> None:
    """Raise or warn as each finding asks, and say how to look closer or to go on."""
    for finding in findings:
        advice = "check_rows=False skips this check."
        if len(finding.rows):
            advice = f"sklearn_lld.capacity.audit_identities lists such rows; {advice}"
        if finding.action == "raise":
            raise ValueError(f"{finding.message} {advice}")
        if finding.action == "warn":
            warn_user(f"{finding.message} {advice}")


def warn_user(message: str) -> None:
    """Warn at the line that called into the package, however deep the check lies."""
    package, frame, level = str(Path(__file__).parents[1]), inspect.currentframe(), 1
    while frame and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)


def _rows_of_some_identities(ids: np.ndarray, used: np.ndarray) -> np.ndarray:
    """About N_CHECKED used rows of random identities, with no large share for one."""
    counts = np.bincount(ids)
    most = N_CHECKED // 64
    rng = np.random.default_rng(0)
    order = rng.permutation(np.flatnonzero(counts > 1))
    chosen = np.zeros(len(counts), dtype=bool)
    chosen[order[np.minimum(counts[order], most).cumsum() <= N_CHECKED]] = True
    rows = np.flatnonzero(chosen[ids] & used)
    return rows[rng.random(len(rows)) * counts[ids[rows]] < most]
