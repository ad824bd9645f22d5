"""What a plot has put on its axes."""

import numpy as np

FORMULA = "interval(income_lo, income_hi) ~ age + I(age**2) + educ"


def marks(ax, gid):
    return [artist for artist in ax.get_children() if artist.get_gid() == gid]


def curve(ax, number=0, gid="curve"):
    return marks(ax, gid)[number].get_xydata().T


def segments(ax, gid):
    """Lines as an array by line, end and coordinate."""
    return np.array([path.vertices for each in marks(ax, gid) for path in each.get_paths()])


def points(ax, gid):
    return np.concatenate([np.asarray(each.get_offsets()) for each in marks(ax, gid)]).T


def band(ax, number=0, gid="band"):
    """The lower and upper edge of a shaded area, at each of its distinct x."""
    x, y = marks(ax, gid)[number].get_paths()[0].vertices.T
    return np.array([[y[x == at].min(), y[x == at].max()] for at in np.unique(x)]).T


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def note(ax):
    return ax.get_legend().get_title().get_text().replace("\n", " ")


def ticks(axis):
    return [label.get_text() for label in axis.get_ticklabels()]
