"""Simulated job adverts, with every kind of column that a real table has."""

import numpy as np
import pandas as pd

EDGES = np.array([0, 30, 40, 55, 75, 100, np.inf]) * 1000
_GRADES = {"Junior": -0.3, "": 0.0, "Senior": 0.25, "Lead": 0.4}


def adverts(n, seed=0):
    """The table, the salary bands, and the true salaries. The market is the same for every seed."""
    market, rng = np.random.default_rng(99), np.random.default_rng(seed)
    cities, jobs, words = market.normal(0, 0.2, 1500), market.normal(0, 0.2, 40), np.zeros(600)
    words[market.choice(600, 60, replace=False)] = market.normal(0, 0.1, 60)
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    names = np.array(["".join(market.choice(letters, 7)) for _ in range(2140)])
    city, job = rng.zipf(1.3, n) % 1500, rng.integers(40, size=n)
    grade, used = rng.choice(list(_GRADES), n), rng.integers(600, size=(n, 25))
    years, days = rng.gamma(2, 3, n), rng.integers(1500, size=n)
    contract = rng.choice(["permanent", "temporary", "intern"], n, p=[0.7, 0.2, 0.1])
    log_pay = 10.55 + cities[city] + jobs[job] + words[used].sum(axis=1) + 0.12 * np.log1p(years)
    log_pay += pd.Series(grade).map(_GRADES).to_numpy() - 0.3 * (contract == "intern") + days / 1e4
    pay = np.exp(log_pay + rng.normal(0, 0.12, n))
    table = pd.DataFrame(
        {
            "advert_id": rng.permutation(n) + 10_000,
            "reference": [f"R{code:08x}" for code in rng.integers(2**32, size=n)],
            "posted": (pd.Timestamp("2021-01-01") + pd.to_timedelta(days, "D")).strftime(
                "%Y-%m-%d"
            ),
            "city": pd.Series(names[city]).str.title().where(rng.random(n) > 0.05),
            "title": [
                f"{g} {names[1500 + j]} officer".strip() for g, j in zip(grade, job, strict=True)
            ],
            "description": [" ".join(row) for row in names[1540 + used]],
            "years": np.where(rng.random(n) < 0.25, np.nan, years),
            "contract": contract,
        }
    )
    band = np.searchsorted(EDGES, pay)
    return table, np.column_stack([EDGES[band - 1], EDGES[band]]), pay
