import numpy as np
from numpy.random import Generator, RandomState

from tests.trace.library.case import Case

X = np.array([0.2, 0.5, 0.3])

# The arguments of each method, with "x" for a traced vector.
ARGUMENTS = {
    **dict.fromkeys(["random", "random_sample", "standard_cauchy", "standard_exponential", "standard_normal"], (2,)),
    **dict.fromkeys(["chisquare", "pareto", "power", "rayleigh", "standard_gamma", "standard_t", "weibull"], ("x",)),
    **dict.fromkeys(["exponential", "geometric", "logseries", "poisson", "dirichlet", "permutation", "choice"], ("x",)),
    **dict.fromkeys(["beta", "f", "gamma", "noncentral_chisquare", "vonmises", "wald", "uniform"], ("x", 2, (2, 3))),
    **dict.fromkeys(["normal", "laplace", "logistic", "gumbel", "lognormal"], (1, "x")),
    **dict.fromkeys(["binomial", "negative_binomial", "multinomial"], (7, "x")),
    **dict.fromkeys(["integers", "randint", "rand", "randn"], (2, 5)),
    **dict.fromkeys(["noncentral_f", "triangular"], ("x", 1, 2)),
    "hypergeometric": (5, 6, [3, 4]),
    "multivariate_normal": ("x", np.eye(3) + 1),
    "shuffle": ("x",),
    "zipf": (2.5,),
}


def every_draw(cls, make):
    names = [name for name in ARGUMENTS if hasattr(cls, name)]

    def call(x, seed):
        rng = make(seed)
        return [getattr(rng, name)(*[x if isinstance(a, str) else a for a in ARGUMENTS[name]]) for name in names]

    return Case([make, *(getattr(cls, name) for name in names)], call, (X, 7))


def seeded(seed):
    rng = RandomState()
    rng.seed(seed)
    np.random.seed(seed + 1)
    return rng.lognormal(), np.random.ranf(), np.random.sample(size=2)


CASES = [
    every_draw(Generator, np.random.default_rng),
    every_draw(RandomState, RandomState),
    Case((np.random.seed, np.random.ranf, np.random.sample, RandomState.seed), seeded, (3,)),
]
