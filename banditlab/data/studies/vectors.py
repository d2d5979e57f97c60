"""A user's file of item vectors."""

from pathlib import Path

import numpy as np

from banditlab.errors import UsageError


def load_vectors(path: Path) -> np.ndarray:
    """Items × numbers, from a .npy file."""
    try:
        with path.expanduser().open("rb") as file:
            vectors = np.lib.format.read_array(file, allow_pickle=False)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except Exception as error:  # a damaged header fails in many ways
        raise UsageError(
            f"{path} is not a .npy file of numbers ({error}); write one with numpy.save"
        ) from None
    if vectors.ndim != 2 or not vectors.size or vectors.dtype.kind not in "fiub":
        raise UsageError(
            f"{path} must hold numbers with a row for each item, not {vectors.dtype} of shape "
            f"{vectors.shape}"
        )
    if not (finite := np.isfinite(vectors).all(axis=1)).all():
        raise UsageError(f"{path}: row {finite.argmin()} has a NaN or an infinity")
    return vectors.astype(float)
