"""Choose rows so that the model fitted to them comes close to the one fitted to every row.

Classical I-optimal design does this if the model is true, and so picks extreme rows. If it is
not, a fit to extreme rows is a fit to the wrong population. Here the outcome is taken to be the
model, plus a smooth function that the model cannot express (a Gaussian process), plus noise. The
expected squared difference between the two fits' predictions then has a closed form, which one
more row changes by a term of low rank. No label enters it.
"""

import numpy as np
from scipy.spatial.distance import cdist

from ..arrays import Floats, Mask, Positions

P = dict(a=1,b=0,ell=.7,ell2=1,noise=.1,twin=.1,het=0,tot=.6,sweeps=1)


def design_rows(
    features: Floats, inputs: Floats, taken: Positions, allowed: Mask, k: int, penalty: float
) -> Positions:
    """``k`` of the ``allowed`` rows, to add to those ``taken``."""
    fit, free = _Fit(features, inputs, penalty), allowed.copy()
    for row in taken:
        fit.change(row, 1)
    chosen = np.empty(k, np.intp)
    for turn in range(k * (1 + P['sweeps'])):
        place = turn % k
        if turn >= k:
            fit.change(chosen[place], -1)
            free[chosen[place]] = True
        chosen[place] = np.where(free, fit.changes(), np.inf).argmin()
        fit.change(chosen[place], 1)
        free[chosen[place]] = False
    return chosen


class _Fit:
    def __init__(self, features: Floats, inputs: Floats, penalty: float) -> None:
        n = len(features)
        centred = features - features.mean(axis=0)
        left, sizes, _ = np.linalg.svd(centred, full_matrices=False)
        rank = (sizes > 1e-8 * sizes[0]).sum()
        variance = sizes[:rank] ** 2 / n
        self.basis = np.c_[np.ones(n), left[:, :rank] * np.sqrt(n)]
        ridge = np.r_[1e-4, np.maximum(penalty / variance, 1e-4)]
        prior = np.r_[1.0, variance / variance.sum()]
        d2 = cdist(inputs, inputs, 'sqeuclidean') / inputs.shape[1]
        d2 = d2.astype('f4'); d=np.sqrt(d2)
        K = P['a']*np.exp(-d2 / 2 / P['ell']**2) + P['b']*np.exp(-d/P['ell2']) + P['twin']*(d2==0)
        K[np.diag_indices(n)] += P['noise']
        s = np.sqrt(1-P['het'] + P['het']*(self.basis**2).mean(axis=1))
        K = K * s[:,None] * s
        Q = self.basis / np.sqrt(n)
        K -= Q @ (Q.T @ K); K -= (K @ Q) @ Q.T
        K *= P['tot'] / K.diagonal().mean()
        self.K = K
        self.G = self.basis / ridge
        self.T = np.zeros_like(self.basis)
        self.U = -self.basis * prior

    def changes(self):
        dot = lambda a, b: np.einsum('ij,ij->i', a, b)
        s = 1 / (1 + dot(self.G, self.basis))
        var = self.K.diagonal() - dot(self.basis, self.T + self.U)
        return s * (2 * dot(self.G, self.U) + s * var * dot(self.G, self.G))

    def change(self, j, sign):
        x = self.basis[j]; g = self.G[j] / (sign + self.G[j] @ x); u = self.U[j].copy()
        var = self.K[j, j] - x @ (self.T[j] + u)
        c = self.K[j] - self.T @ x; bg = self.basis @ g
        self.G -= np.outer(self.G @ x, g)
        self.T += np.outer(c, g)
        self.U += np.outer(c - self.basis @ u - var * bg, g) - np.outer(bg, u)
