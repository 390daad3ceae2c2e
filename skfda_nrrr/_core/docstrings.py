"""The parameters that several docstrings share. A line `{name}` stands for one."""

import inspect
import re
from collections.abc import Iterable
from textwrap import indent
from typing import Any

_ENTRIES = """
{guesses}guesses : bool or dict, default=True
    What the fit may assume unasked. See :doc:`/guesses`.
{return_X_y}return_X_y : bool, default=False
    Return ``(data, target)`` instead of a Bunch.
{axes}ax : Axes or a sequence of them, default=None
    Where to draw.
{ax}ax : Axes, default=None
    Where to draw.
{ticks}s_ticks, t_ticks : dict or callable, default=None
    Tick labels by position, or a function from a position to its label.
{t_ticks}t_ticks : dict or callable, default=None
    Tick labels by position, or a function from a position to its label.
{level}level : float, default=0.95
    The coverage.
{simultaneous}simultaneous : bool, default=False
    Hold each whole curve at once, instead of each point on its own.
{response}response : int or str, default=0
    The position or name of the response, if there are several.
{kind}kind : {"predicted", "filtered", "smoothed"}, default="smoothed"
    Estimate each time from the rows before it, the rows up to it, or all rows.
{X}X : FData or DataFrame
    Predictors of the kind given to `fit`.
{weights}sample_weight : array-like of shape (n_samples,), default=None
    The weights of the samples.
{compared}y_true, y_pred : FData
    The observed and the predicted curves.
{multioutput}multioutput : {"raw_values", "uniform_average"} or array-like, default=None
    Score each coordinate alone, and return the array of scores, their mean, or their
    mean with these weights. None takes all coordinates together.
{metric}metric : scikit-fda metric, "precomputed" or None, default=None
    None is the L2 distance, with each variable of a vector-valued curve divided
    by its spread relative to the others. With "precomputed", X holds distances:
    a row for each sample and a column for each training sample.
"""
_PARAMETERS = dict(re.findall(r"^{(\w+)}(.*(?:\n .*)+)", _ENTRIES, re.MULTILINE))


def fill_docstrings(objects: Iterable[Any]) -> None:
    """Write the shared parameters into those of functions, classes and methods."""
    for documented in objects:
        if inspect.isclass(documented):
            methods = inspect.getmembers(documented, inspect.isfunction)
            fill_docstrings(method for _, method in methods)
        if documented.__module__.startswith("skfda_nrrr") and documented.__doc__:
            documented.__doc__ = re.sub(
                r"(?m)^( *){(\w+)}$",
                lambda line: indent(_PARAMETERS[line[2]], line[1]),
                documented.__doc__,
            )
