"""The user's rows, arranged into probes and templates."""

from numbers import Integral
from typing import NamedTuple, Self

import numpy as np
from sklearn.utils import check_scalar

from sklearn_lld._identities.audit import warn_user
from sklearn_lld._identities.sampling import count_up
from sklearn_lld._utils.blocks import row_blocks
from sklearn_lld.capacity._gallery.embeddings import Embeddings
from sklearn_lld.capacity._gallery.ordering import rank_rows, shuffle_groups

# Beyond this many identities, random groups of them share a weight in the bootstrap,
# which has the same variance and needs far less memory.
N_GROUPS = 2048


class Side(NamedTuple):
    """The rows that may be probes, or templates: by identity, and by occasion in that.

    A position counts rows in this order. Without occasions, each row is its own.
    """

    rows: np.ndarray  # (n_positions,), their numbers in X
    occasion: np.ndarray  # (n_positions,)
    starts: np.ndarray  # (n_occasions,), the first position of each
    sizes: np.ndarray  # (n_occasions,)
    owner: np.ndarray  # (n_occasions,), the identity
    first: np.ndarray  # (n_identities,), the first occasion of each
    counts: np.ndarray  # (n_identities,), of occasions

    @classmethod
    def of(cls, rows: np.ndarray, ids: np.ndarray, occasions: np.ndarray) -> Self:
        """Index sorted `rows`, given the identity and occasion of every row of X."""
        is_start = np.diff(occasions[rows], prepend=-1) != 0
        starts = np.flatnonzero(is_start)
        owner = ids[rows[starts]]
        counts = np.bincount(owner, minlength=ids.max() + 1)
        sizes, first = np.diff(starts, append=len(rows)), counts.cumsum() - counts
        return cls(rows, is_start.cumsum() - 1, starts, sizes, owner, first, counts)

    def draw(self, identities: np.ndarray, limit: int) -> "Draw":
        """All positions of the masked identities, or a fair `limit` of them."""
        n_occasions = share_out(self.counts * identities, limit)
        owner = np.repeat(np.arange(len(identities)), n_occasions)
        occasions = self.first[owner] + count_up(n_occasions)
        taken = share_out(self.sizes[occasions], limit)
        return Draw(
            np.repeat(self.starts[occasions], taken) + count_up(taken),
            np.repeat(owner, taken),
            np.repeat(1 / (n_occasions[owner] * taken), taken),
        )


class Draw(NamedTuple):
    """Some positions of a side."""

    positions: np.ndarray
    owner: np.ndarray  # their identity, ascending
    share: np.ndarray  # of its weight, with as much on each of its occasions


class Pairs(NamedTuple):
    """Probes and their mates, with a probe's pairs side by side."""

    probe: np.ndarray  # (n_pairs,), numbers of rows
    mate: np.ndarray  # (n_pairs,), positions of templates; -1 for a mere stranger
    owner: np.ndarray  # (n_pairs,), their identity
    share: np.ndarray  # (n_pairs,), of its weight


class GallerySample:
    """The distinct rows in a random order, as probes and as templates.

    The template at a position is made of `n_templates` rows: that one, and one from
    each of the next occasions, going round within their identity.

    Parameters
    ----------
    embeddings : Embeddings
        The rows.
    n_templates : int
        Rows in a template.
    check_rows : bool
        Whether to check them.
    rng : Generator
        Source of the order.
    keys : ndarray of shape (n,), default=None
        The `keys` of a sample of another embedding of these rows, to share its order.

    Attributes
    ----------
    ids : ndarray of shape (n,)
        The identity of each row, numbered in the random order.
    probes, templates : Side
        One object, unless the user said which rows are enrolled.
    in_gallery : ndarray of shape (n_identities,)
        Mask of the identities that can be enrolled.
    """

    def __init__(
        self,
        embeddings: Embeddings,
        n_templates: int,
        check_rows: bool,
        rng: np.random.Generator,
        keys: np.ndarray | None = None,
    ) -> None:
        self.n_templates = check_scalar(n_templates, "n_templates", Integral, min_val=1)
        self.embeddings, self.matcher = embeddings, embeddings.matcher
        self.roles = roles = embeddings.roles
        used = embeddings.distinct()
        if check_rows:
            embeddings.check(used)
        self.keys = rank_rows(embeddings, used) if keys is None else keys

        self.ids = shuffle_groups(self.keys, roles.ids, used, rng)
        alone = shuffle_groups(self.keys, np.arange(len(used)), used, rng)
        occasions = alone
        if roles.occasions is not None:
            occasions = shuffle_groups(self.keys, roles.occasions, used, rng)
        rows = np.flatnonzero(used)
        rows = rows[np.lexsort([alone[rows], occasions[rows], self.ids[rows]])]
        self.probes = self.templates = Side.of(rows, self.ids, occasions)
        if roles.enrolled is not None:
            self.probes, self.templates = (
                Side.of(rows[mask[rows]], self.ids, occasions)
                for mask in (roles.can_search, roles.can_enrol)
            )
        self.groups = np.arange(len(self.probes.counts)) % N_GROUPS
        self.n_groups = min(len(self.groups), N_GROUPS)

        n_rows = np.bincount(self.ids[self.templates.rows], minlength=len(self.groups))
        self.in_gallery = n_rows >= n_templates
        self.n_short = np.count_nonzero(n_rows) - np.count_nonzero(self.in_gallery)

    def members(self, positions: np.ndarray) -> np.ndarray:
        """The rows of the templates at these positions, (n_templates, n_positions)."""
        side, steps = self.templates, np.arange(self.n_templates)[:, None]
        own = side.occasion[positions]
        first, count = side.first[side.owner[own]], side.counts[side.owner[own]]
        occasions = first + (own - first + steps) % count
        # Where occasions are too few, each further lap takes their next rows.
        within = positions - side.starts[own] + steps // count
        return side.rows[side.starts[occasions] + within % side.sizes[occasions]]

    def enrol(self, positions: np.ndarray) -> np.ndarray:
        """The templates at these positions, ready for the matcher's searches."""
        shape = self.matcher.enrol(self._combined(positions[:1])).shape[1:]
        enrolled = np.empty((len(positions), *shape))
        for block in row_blocks(len(positions), self.embeddings.X[0].size):
            enrolled[block] = self.matcher.enrol(self._combined(positions[block]))
        return enrolled

    def mate_distances(self, pairs: Pairs) -> np.ndarray:
        """From each probe to its mate, (n_pairs,); infinite for a mere stranger."""
        distances = np.full(len(pairs.mate), np.inf)
        mated = np.flatnonzero(pairs.mate >= 0)
        for block in row_blocks(len(mated), self.embeddings.X[0].size):
            i = mated[block]
            probes = self.embeddings.take(pairs.probe[i])
            distances[i] = self.matcher.paired(probes, self._combined(pairs.mate[i]))
        return distances

    def draw_pairs(self, max_pairs: int, with_strangers: bool = False) -> Pairs:
        """Each probe with each template of its identity that it may meet.

        If there are more than `max_pairs`, the identities get equal shares of those.
        `with_strangers` adds the probes of identities that have no such template.
        """
        check_scalar(max_pairs, "max_pairs", Integral, min_val=1)
        probes, templates = self.probes, self.templates
        # On a shared side, the last few templates before a probe contain it.
        n_mates = templates.counts - self.n_templates * (probes is templates)
        available = probes.counts * n_mates.clip(min=0) * self.in_gallery
        taken = share_out(available, max_pairs)

        # First pairs of occasions, and then pairs of rows within those.
        owner, probe, mate = _pair_off(taken, probes.counts, templates.counts)
        probe, mate = probe + probes.first[owner], mate + templates.first[owner]
        allowed = self.roles.are_mates(
            probes.rows[probes.starts[probe]], self.members(templates.starts[mate])
        ).all(axis=0)
        owner, probe, mate = owner[allowed], probe[allowed], mate[allowed]
        self._check_enough(len(owner), with_strangers)
        n_found = np.bincount(owner, minlength=len(taken))
        sizes = probes.sizes[probe], templates.sizes[mate]
        n_rows = share_out(sizes[0] * sizes[1], max_pairs)
        i, row, mate_row = _pair_off(n_rows, *sizes)
        positions = probes.starts[probe[i]] + row
        pairs = Pairs(
            probes.rows[positions],
            templates.starts[mate[i]] + mate_row,
            owner[i],
            1 / (n_found[owner[i]] * n_rows[i]),
        )
        order = np.argsort(positions, kind="stable")
        pairs = Pairs(*(column[order] for column in pairs))
        if not with_strangers:
            return pairs
        unmated = (n_found == 0) & ((taken > 0) | (available == 0))
        positions, owner, share = probes.draw(unmated, max_pairs)
        strangers = probes.rows[positions], np.full(len(owner), -1), owner, share
        return Pairs(*map(np.concatenate, zip(pairs, strangers, strict=True)))

    def bootstrap(self, n_resamples: int, rng: np.random.Generator) -> np.ndarray:
        """Weights of the groups, (1 + n_resamples, n_groups): even, then at random."""
        check_scalar(n_resamples, "n_resamples", Integral, min_val=1)
        random = rng.exponential(size=(n_resamples, self.n_groups))
        return np.vstack([np.ones(self.n_groups), random])

    def _combined(self, positions: np.ndarray) -> np.ndarray:
        return self.matcher.combine(
            list(map(self.embeddings.take, self.members(positions)))
        )

    def _check_enough(self, n_pairs: int, with_strangers: bool) -> None:
        """Refuse a sample without mates or impostors, and say who is left out."""
        n, k = self.n_templates, np.count_nonzero(self.in_gallery)
        if k < 2 or not n_pairs:
            needs = f"{n + 1} rows"
            if self.roles.enrolled is not None:
                needs = "a probe, which is a row that is not enrolled"
            if self.roles.occasions is not None:
                needs += ", the probe from another occasion than the template"
            raise ValueError(
                f"Matching needs at least 2 identities that can enrol n_templates={n} "
                f"distinct rows, one of them with {needs}. In y, {k} can be enrolled, "
                f"and {'some' if n_pairs else 'none'} of those can be searched for."
            )
        if self.n_short:
            serve = with_strangers and self.probes is self.templates
            warn_user(
                f"{self.n_short} identities have fewer than n_templates={n} rows to "
                f"enrol, so galleries are drawn from the other {k}."
                + " They still serve as strangers."
                * serve
            )


def share_out(available: np.ndarray, total: int) -> np.ndarray:
    """Take everything, or else equal shares of `total`, from the first if too few."""
    if available.sum() <= total:
        return available
    takers = np.cumsum(available > 0)
    return np.minimum(available, max(1, total // takers[-1])) * (takers <= total)


def _pair_off(
    taken: np.ndarray, n_probes: np.ndarray, n_mates: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each of several sets, `taken` distinct pairs of its probes and its mates.

    Gives each pair's set, and the index in that of its probe and of its mate. Each
    probe is used once before any is twice, and it meets the mate of its own index last.
    """
    sets = np.repeat(np.arange(len(taken)), taken)
    step, probe = np.divmod(count_up(taken), n_probes[sets])
    return sets, probe, (probe + 1 + step) % n_mates[sets]
