"""The checks on rows, as a list for the user."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Bunch

from sklearn_lld._identities.audit import doubts, faults
from sklearn_lld._identities.labels import doubles
from sklearn_lld._identities.mates import find_mates
from sklearn_lld._identities.roles import read_roles
from sklearn_lld._identities.sampling import SAMPLE
from sklearn_lld.capacity._gallery.embeddings import Embeddings
from sklearn_lld.capacity._gallery.matchers import Metric


def audit_identities(
    X: ArrayLike,
    y: ArrayLike,
    *,
    enrolled: ArrayLike | None = None,
    occasions: ArrayLike | None = None,
    metric: Metric = "euclidean",
) -> Bunch:
    """List the rows that look wrong, and the identities that look like one.

    The other tools make these checks on a sample, unless they get ``check_rows=False``.
    They raise on the unmistakable and warn of the likely. This checks every row, and
    raises only if X as a whole is not what `metric` takes.

    Look at suspect rows before you drop them: dropping the rows that are merely hard
    makes an embedding look better than it is.

    Parameters
    ----------
    X, y : array-like
        Embeddings and their identities, as in :func:`identification_curve`.
    enrolled, occasions, metric
        As in :func:`identification_curve`.

    Returns
    -------
    audit : Bunch
        With these attributes:

        suspect_rows : ndarray of shape (n_suspects,)
            Positions in y, ascending.
        reasons : ndarray of shape (n_suspects,)
            For each of them, the first of these that applies:

            - "wild value": it has a value far beyond all others.
            - "placeholder": it is all zeros, or shared by unrelated identities.
            - "catch-all identity": its name stands for many people.
            - "copy": it repeats another row of its identity, and is ignored anyway.
            - "far from its identity": no nearer to its mates than strangers are, as
              with a wrong label. If an identity has two rows, both are listed.
        duplicate_identities : list of tuple
            Pairs of names whose rows are as close as one identity's, the closest first:
            one person under two names, or twins.
        messages : list of str
            What the other tools would raise or warn of.

    Examples
    --------
    >>> from sklearn_lld.capacity import audit_identities
    >>> from sklearn_lld.datasets import make_identities
    >>> people = make_identities(100, 4, 32, noise=0.3, random_state=0)
    >>> people.target[7] = 50  # A wrong label.
    >>> people.target[[40, 41]] = 100  # A second name for person 10.
    >>> audit = audit_identities(people.data, people.target)
    >>> audit.suspect_rows, audit.reasons.tolist(), audit.duplicate_identities
    (array([7]), ['far from its identity'], [(10, 100)])
    """
    roles = read_roles(y, enrolled, occasions)
    embeddings = Embeddings(X, roles, metric, allow_zeros=True)
    embeddings.refuse_other_forms()
    roles = embeddings.comparable
    findings = []
    if embeddings.points is not None:
        findings = faults(embeddings.points, roles, embeddings.variances)

    reasons = np.full(len(roles.ids), "", dtype=object)
    reasons[~embeddings.distinct()] = "copy"
    for finding in reversed(findings):
        reasons[finding.rows] = finding.reason
    # Rows with a fault would spoil the comparisons of the others.
    sound = reasons == ""
    mates = find_mates(roles, np.flatnonzero(sound), embeddings.compare)
    for finding in doubts(mates, roles, embeddings, SAMPLE, sound):
        reasons[finding.rows] = finding.reason
        findings.append(finding)

    rows = np.flatnonzero(reasons != "")
    return Bunch(
        suspect_rows=rows,
        reasons=reasons[rows].astype(str),
        duplicate_identities=doubles(mates, roles, embeddings.compare, reasons == ""),
        messages=[each.message for each in findings if each.action != "list"],
    )
