"""Recognise binary codes that are packed into integers."""

import numpy as np

from sklearn_lld._identities.sampling import SAMPLE, mated_pairs, some

# Without identities, this many rows are searched for similar ones.
SEARCHED = 2**13


def refuse_packed_bits(X: np.ndarray, ids: np.ndarray | None = None) -> None:
    """Refuse bytes or longer words that hold a binary code, as from `np.packbits`.

    A flipped bit moves a byte by a power of two, so between rows of one identity such
    steps stand out, while quantised numbers move by any amount. Without `ids`, such
    rows are guessed.
    """
    if (X[0].astype(np.float64) % 1).any():
        return
    sample = some(X).astype(np.float64)
    low, high = sample.min(), sample.max()
    if (sample % 1).any() or not 128 <= high - low <= 2.0**64:
        return
    unit = 256.0 ** min(np.log2(high - low) // 8, 7)  # Of a word's highest byte.
    if high - low < 128 * unit:
        return
    if ids is None:
        steps = _guessed_steps(X[:SEARCHED, :64] // unit)
    else:
        steps = np.subtract(*(X[rows] // unit for rows in mated_pairs(ids)))
    steps = np.abs(steps).clip(max=255).astype(np.intp)
    counts = np.bincount(steps.ravel(), minlength=256)
    powers = np.array([16, 32, 64, 128])
    beside = (counts[powers - 1] + counts[powers + 1]).sum() / 2
    # Half as common again, and five standard deviations of the count beyond that.
    if counts[1] and counts[powers].sum() > 1.5 * beside + 5 * np.sqrt(beside + 1):
        raise ValueError(
            "X looks like binary codes packed into integers, whose values are no "
            'coordinates. Pass their bytes with metric="hamming" where there is a '
            "metric, or unpack them with np.unpackbits(X.view(np.uint8), axis=1)."
        )


def _guessed_steps(codes: np.ndarray) -> np.ndarray:
    """Differences between the bytes of adjacent rows, and of rows with similar bits.

    The even columns find similar rows and the odd ones give their steps, since a search
    by bits favours powers of two in any data.
    """
    bits = np.unpackbits((codes[:, ::2] % 256).astype(np.uint8), axis=1)
    signs = bits - np.float32(0.5)
    similarity = signs[:SAMPLE] @ signs.T
    np.fill_diagonal(similarity, -np.inf)
    # Each row once, or the values of one that is nearest to many would stand out.
    nearest, rows = np.unique(similarity.argmax(axis=1), return_index=True)
    steps = codes[rows] - codes[nearest]
    return np.append(steps[:, 1::2], np.diff(codes[: SAMPLE // 2], axis=0))
