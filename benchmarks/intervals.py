"""How often each 95% interval holds the truth, and each test rejects a true null, by simulation."""

from pathlib import Path

import numpy as np
import pandas

from lewis_hydra.analysis import statistics
from lewis_hydra.analysis.anova import two_way_anova
from lewis_hydra.tables import as_markdown

SEEDS = (3, 5, 10)
REAL = Path(__file__).parents[1] / "docs/results/replication/robust/grid.csv"


def cases(random):
    """By name: the truth, and a function from a number of seeds to an estimate."""
    grid = pandas.read_csv(REAL)
    real = grid.query("i_val == 100 and c_voc == 100").topsim.to_numpy()

    def normal(n, sd=1):
        return random.normal(0, sd, n).tolist()

    def coins(n, p):
        return (random.random(n) < p).tolist()

    def related(n, rho):
        r = 2 * np.sin(np.pi * rho / 6)  # Pearson's, for normal variables with this Spearman's
        x, noise = random.normal(size=(2, n))
        return x.tolist(), (r * x + np.sqrt(1 - r**2) * noise).tolist()

    def within(n):
        """The truth is what a sample's ρ is on average (Moran, 1948), which depends on n."""
        r = 2 * np.sin(np.pi * 0.5 / 6)
        expected = 6 / (np.pi * (n + 1)) * (np.arcsin(r) + (n - 2) * np.arcsin(r / 2))
        low, high = statistics.spearman_within([related(n, 0.5) for _ in range(25)]).interval
        return statistics.Estimate(n, interval=(low - expected, high - expected))

    mean = statistics.mean
    difference = statistics.difference
    spearman = statistics.spearman
    return {
        "Mean, normal values": (0, lambda n: mean(normal(n))),
        "Mean, uniform values": (0.5, lambda n: mean(random.random(n).tolist())),
        "Difference, equal spreads": (0, lambda n: difference(normal(n), normal(n))),
        "Difference, spreads 1 to 4": (0, lambda n: difference(normal(n), normal(n, 4))),
        "Share, truly 0.8": (0.8, lambda n: statistics.share(coins(n, 0.8))),
        "Difference of shares, 0.9 - 0.5": (
            0.4,
            lambda n: statistics.share_difference(coins(n, 0.9), coins(n, 0.5)),
        ),
        "ρ, truly 0": (0, lambda n: spearman(*related(n, 0))),
        "ρ, truly 0.8": (0.8, lambda n: spearman(*related(n, 0.8))),
        "ρ along three values of a key, truly 0": (
            0,
            lambda n: spearman([0, 1, 2] * n, normal(3 * n)),
        ),
        "Mean ρ within 25 settings": (0, within),
        f"Mean, drawn from {len(real)} real topsims": (
            real.mean(),
            lambda n: mean(random.choice(real, n).tolist()),
        ),
        "Mean, skewed (exponential) values": (
            1,
            lambda n: mean(random.exponential(size=n).tolist()),
        ),
        "Mean, where one run in five collapses": (
            0.8,
            lambda n: mean(np.add(coins(n, 0.8), normal(n, 0.02)).tolist()),
        ),
    }


def coverage(trials):
    table = {}
    for name, (truth, estimate) in cases(np.random.default_rng(0)).items():
        intervals = [[estimate(n).interval for _ in range(trials)] for n in SEEDS]
        table[name] = [np.mean([low <= truth <= high for low, high in each]) for each in intervals]
    return table


def null_tests(random):
    """By name: a function from a number of seeds to a p-value, where there is no effect."""

    def normal(n, sd):
        return random.normal(0, sd, n)

    def effect(which, fewer):
        """3 x 3 conditions, with spreads from 1 to 4. The widest may have `fewer` seeds."""
        spreads = np.outer([1, 1.5, 2], [1, 1.5, 2])

        def p(n):
            cells = [[normal(n + fewer * (sd < 3), sd) for sd in row] for row in spreads]
            by_unit = [[{object(): value for value in cell} for cell in row] for row in cells]
            return two_way_anova(by_unit)[which].estimate.p

        return p

    def censored(n):
        first, second = (np.where((x := normal(n, sd)) > 0.5, np.inf, x) for sd in (1, 2))
        return statistics.rank_test(first, second).p

    def within(n):
        settings = [(sd + normal(n, sd), sd + normal(n, sd)) for sd in (1, 2, 3, 4)]
        return statistics.spearman_within(settings).p

    return {
        "Main effect, spreads 1 to 4": effect(0, 0),
        "Interaction, spreads 1 to 4": effect(2, 0),
        "Main effect, the narrower conditions with three more seeds": effect(0, 3),
        "Interaction, the narrower conditions with three more seeds": effect(2, 3),
        "Mann-Whitney, spreads 1 to 2, a third unconverged": censored,
        "ρ within four settings, spreads 1 to 4": within,
    }


def false_alarms(trials, seeds=SEEDS):
    return {
        name: [np.mean([p(n) < 0.05 for _ in range(trials)]) for n in seeds]
        for name, p in null_tests(np.random.default_rng(0)).items()
    }


if __name__ == "__main__":
    for kind, table in {"Interval": coverage(2000), "Test": false_alarms(2000)}.items():
        rows = [
            {kind: name} | {f"{n} seeds": f"{s:.1%}" for n, s in zip(SEEDS, shares, strict=True)}
            for name, shares in table.items()
        ]
        print(as_markdown(rows, list(rows[0])))
