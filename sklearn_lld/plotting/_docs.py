"""Docstring entries that the displays share."""

import inspect
from string import Template
from typing import TypeVar

Display = TypeVar("Display", bound=type)

_ENTRIES = {
    "axes": """ax_ : matplotlib Axes
    The axes of the plot.
figure_ : matplotlib Figure
    Their figure.""",
    "data": """X : {array-like, sparse matrix} of shape (n_samples, n_features)
    Features.
y : array-like of shape (n_samples,) or (n_samples, n_columns)
    The truth, in the form that the model was fitted on.""",
    "kwargs": """**kwargs : dict
    Passed to :meth:`from_predictions`.""",
    "sample_weight": """sample_weight : array-like of shape (n_samples,), default=None
    Row weights.""",
    "distributions": """y_true : array-like of shape (n_samples,) or (n_samples, 2)
    True labels, or ranges that hold them.
distributions : LabelDistributions or array-like of shape (n_samples, n_labels)
    Predicted distributions.
labels : array-like of shape (n_labels,), default=None
    For an array: its grid, or names of categories in their order.""",
    "coverages": """coverages : array-like, default=(0.1, ..., 0.95)
    The nominal coverages, each between 0 and 1.""",
    "rate_kind": """kind : {"accuracy", "fpir"}, default="accuracy"
    Whether to draw the accuracy, or the real share of strangers let in.""",
    "name": """name : str, default=None
    Name of the curve in the legend.""",
    "ax": """ax : matplotlib Axes, default=None
    Axes to draw on. None makes a new figure.""",
    "line_kwargs": """**line_kwargs : dict
    Passed to Matplotlib's `plot`.""",
    "mesh_kwargs": """**mesh_kwargs : dict
    Passed to Matplotlib's `pcolormesh`.""",
}


def fill_docs(cls: Display) -> Display:
    """Replace each ``$entry`` in the docstrings of a display and of its methods."""
    returns = f"Returns\n-------\n{{}} : {cls.__name__}\n    The display{{}}."
    entries = _ENTRIES | {
        "returns_display": returns.format("display", ", plotted"),
        "returns_self": returns.format("self", ""),
    }
    makers = [
        own.__func__ for own in vars(cls).values() if isinstance(own, classmethod)
    ]
    for owner in (cls, vars(cls)["plot"], *makers):
        owner.__doc__ = Template(inspect.getdoc(owner) or "").substitute(entries)
    return cls
