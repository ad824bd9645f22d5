"""Faults to put into the package itself, so that the checks can be seen to catch them."""

from dataclasses import replace

import numpy as np

import ritstats as rs
from ritstats import simulate


def failures(check):
    """The quantities that failed."""
    frame = check.to_frame()
    assert check.passed == frame.passed.all()
    return frame.quantity[~frame.passed].tolist()


def wrap(monkeypatch, owner, name, fault):
    """Replace ``owner.name`` by ``fault(original, ...)``."""
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **kwargs: fault(original, *args, **kwargs))


def use_sampler(monkeypatch, width=np.sqrt, place=lambda u: u):
    """Draw widths as q·width(U), and put y at the share place(U) of its interval."""

    def intervals(y, q, bounds=None, random_state=None):
        size, share = random_state.random((2, len(y)))
        lower = y - q * width(size) * place(share)
        return rs.Intervals(lower, lower + q * width(size), "both")

    monkeypatch.setattr(simulate, "intervals", intervals)


def alter_annotation(monkeypatch, change):
    """Replace the fields of each annotation by those that ``change(annotation, y)`` returns."""

    def annotate(original, y, *args):
        done = original(y, *args)
        return replace(done, **change(done, y))

    wrap(monkeypatch, simulate, "annotate", annotate)


def alter_predictions(monkeypatch, change):
    wrap(monkeypatch, rs.LinearRegressor, "predict", lambda predict, *args: change(predict(*args)))


def fit_on_rows(monkeypatch, count):
    """Make every linear fit use only the first ``count(n)`` of its n rows."""

    def fit(original, model, X, y):
        return original(model, X[: count(len(X))], y[: count(len(X))])

    wrap(monkeypatch, rs.LinearRegressor, "fit", fit)
