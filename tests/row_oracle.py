"""Each certificate again, in mpmath, from docs/bounds.md and the entry's own JSON."""

import math

import mpmath as mp
import oracle
from scipy import stats


def expected_bound(c):
    """The best over the centres, of which the first has half of δ and the rest share the other."""
    centres = c.inputs.get("centre_grid", [0])
    rest = len(centres) - 1
    shares = [mp.mpf(1) / 2, *[mp.mpf(1) / (2 * rest)] * rest] if rest else [1]
    best = min if c.side == "upper" else max
    return best(_bound_about(c, mp.mpf(m), s) for m, s in zip(centres, shares, strict=True))


def _bound_about(c, centre, of_centre):
    given = c.inputs
    if len(given.get("prior_scales", ())) == 1:
        given = given | {"priors_tried": given["priors_tried"] * len(given["prior_scale_grid"])}
    elif "prior_scales" in given:
        nats = len(given["prior_scales"]) * math.log(len(given["prior_scale_grid"]))
        if c.method == "single-draw":
            given = given | {"log_density_ratio": given["log_density_ratio"] + nats}
        else:
            c = c.model_copy(update={"kl": c.kl + nats})
    grids = (given.get(f"{name}_grid", [0]) for name in ("smoothing", "tolerance"))
    priors = given["priors_tried"] * math.prod(map(len, grids))
    d = {event: mp.mpf(share) / priors for event, share in c.delta_spent.items()}
    d = {e: share if "carlo-mean" in e else share * of_centre for e, share in d.items()}
    limit = _limit(c)
    if c.method in ("margin-cube", "margin-gaussian", "single-draw"):
        return min(limit or 1, _deterministic(c, given, d[c.method]))
    b = mp.mpf(given["clip"]["value"] if "clip" in given else limit or 1)
    tails = _tails(c, b)
    if c.method == "hold-out":
        return _hold_out(c, b, d) + tails[0]
    if c.method == "efron-stein-plug-in":
        proxy = 2 * given["mean_square"] / c.n
        return c.empirical + oracle.radius(proxy, c.kl, d["radius"], given["y_grid"], "tight")
    moments = _sampled(c, b, d)
    if centre:
        bound = _centred(c, centre, moments, b, tails, d)
    elif c.method == "majority-vote":
        bound = 2 * oracle.pac_bayes_kl(moments[0], c.kl, c.n, d["pac-bayes-kl"])
    elif c.method == "best":
        members = {name: [*name.split("/"), "tight"][:2] for name in given["best_of"]}
        bound = min(_row(c, *m, moments, b, tails, _own(d, name)) for name, m in members.items())
    else:
        bound = _row(c, c.method, c.form, moments, b, tails, d)
    return max(0, bound if "clip" in given else min(b, bound))


def _centred(c, centre, moments, b, tails, d):
    given, r = c.inputs, max(centre, b - centre)
    if given.get("binary"):
        a2, a4 = (centre**p + max(0, (1 - centre) ** p - centre**p) * moments[1] for p in (2, 4))
    else:
        mean, square = mp.mpf(given.get("mean", c.empirical)), given["mean_square"]
        raw = 1, mean, square, given["mean_cube"], given["mean_fourth"]
        error = 1.001 * given.get("sum_error", 0)

        def about(p, sign):
            return sum(
                mp.binomial(p, k) * (sign * centre) ** (p - k) * raw[k] for k in range(p + 1)
            )

        u2, u4 = about(2, -1) + error * about(2, 1), about(4, -1) + 6 * error * about(4, 1)
        a2 = _margin(c, u2, u4, r**2, d["monte-carlo-square"])
        a4 = _margin(c, u4, u4 * r**4, r**4, d["monte-carlo-fourth"])
    delta = d["second-moment"] / (len(given["clip"]["grid"]) if "clip" in given else 1)
    m2 = r**2 * min(1, _bet(c, a2 / r**2, a4 / r**4, a4 / r**4, delta))
    proxy = (a2 + m2 + 2 * tails[1]) / c.n
    radius = oracle.radius(proxy, c.kl, d["radius"], given["y_grid"], "sharp")
    return moments[0] + (tails[0] + radius if c.side == "upper" else -radius)


def _limit(c):
    if "loss_bound" in c.inputs:
        return mp.mpf(c.inputs["loss_bound"])
    if c.predictor == "smoothed":
        return mp.log(c.inputs["classes"] / mp.mpf(c.inputs["smoothing"]))
    is_clipped = c.predictor in ("clipped", "prior-mean", "single-draw")
    if is_clipped and c.loss in ("squared", "absolute"):
        low, high = map(mp.mpf, c.inputs["target_range"])
        return (high - low) ** (2 if c.loss == "squared" else 1)
    return None


def _hold_out(c, b, d):
    given, delta = c.inputs, d["hold-out"]
    if given.get("hold_out") == "betting":
        return b * (1 - mp.exp(-given["mean_log"]) * delta ** (mp.mpf(1) / c.n)) / given["stake"]
    if "hold_out" in given or c.predictor == "prior-mean":
        errors = round(c.empirical * c.n)
        return stats.beta.isf(float(delta), errors + 1, c.n - errors) * (1 - 1e-12)
    mean = c.empirical * (1 + mp.mpf(given.get("sum_error", 0)))
    if "block_size" in given:
        mean = _sampled(c, b, d)[0]
    return b * oracle.kl_root(mean / b, -mp.log(delta) / c.n)


def _deterministic(c, given, delta):
    if c.method == "single-draw":
        cost = mp.log(2 * mp.sqrt(c.n) * given["posteriors_tried"] / delta)
        b = _limit(c) or 1
        return b * oracle.kl_root(c.empirical / b, max(0, given["log_density_ratio"] + cost) / c.n)
    if c.method == "margin-gaussian":
        kl = mp.mpf(given["squared_distance"]) / (2 * given["sigma"] ** 2)
        delta /= len(given["sigma_grid"]) * len(given["shift_grid"])
        return oracle.pac_bayes_kl(given["surrogate_risk"], kl, c.n, delta) / mp.ncdf(
            given["shift"]
        )
    gamma, dim, delta = given["gamma"], given["dim"], delta / len(given["gamma_grid"])
    loss = given["margin_losses"][given["gamma_grid"].index(gamma)]
    if c.form == "tight":
        return oracle.pac_bayes_kl(loss, c.kl, c.n, delta)
    return loss + mp.sqrt((dim * mp.log(4 * dim / gamma) + mp.log((c.n + 1) / delta)) / (2 * c.n))


def _own(deltas, name):
    return {event.removeprefix(f"{name}/"): delta for event, delta in deltas.items()}


def _tails(c, b):
    clip = c.inputs.get("clip")
    if clip is None:
        return 0, 0
    if "second_moment" in c.inputs:
        return c.inputs["second_moment"] / (4 * b), None
    m, s = clip["mean_gap"], clip["spread"]
    if c.loss == "cross-entropy":
        return [oracle.tail(p, b, c.inputs["classes"], m, s) for p in (1, 2)]
    start = max(mp.sqrt(b), mp.mpf(m))

    def tail(p):
        def integrand(root):
            return 2 * p * root ** (2 * p - 1) * 2 * mp.ncdf((m - root) / s)

        return start ** (2 * p) - b**p + mp.quad(integrand, [start + k * s for k in (0, 1, 4, 16)])

    return tail(1), tail(2)


def _sampled(c, b, d):
    """A₁ on the entry's side, A₂ and A₄."""
    given, is_lower = c.inputs, c.side == "lower"
    if given["monte_carlo"] == "quadrature":
        width = is_lower * given.get("quadrature_width", 1)
        return max(0, c.empirical - width), c.empirical, c.empirical
    squares = given["mean_square"], given["mean_fourth"]
    if "block_size" in given:
        squares = given["block_mean_square"], given["block_mean_fourth"]
    event = "monte-carlo-mean-lower" if is_lower else "monte-carlo-mean"
    a1 = _margin(c, c.empirical, squares[0], b, d[event], is_lower)
    if c.loss in ("zero-one", "outside-tolerance") or given.get("binary"):
        return a1, *[_margin(c, c.empirical, squares[0], b, d["monte-carlo-mean"])] * 2
    a2 = a4 = None
    if "monte-carlo-square" in d:
        a2 = _margin(c, given["mean_square"], squares[1], b**2, d["monte-carlo-square"])
    if "monte-carlo-fourth" in d:
        fourth = given["mean_fourth"]
        square = given["block_mean_eighth"] * b**8 if "block_size" in given else fourth * b**4
        a4 = _margin(c, fourth, square, b**4, d["monte-carlo-fourth"])
    return a1, a2, a4


def _margin(c, mean, square, top, delta, is_lower=False):
    error, rule = mp.mpf(c.inputs.get("sum_error", 0)), c.inputs["monte_carlo"]
    mean, square = mean * (1 - error if is_lower else 1 + error), square * (1 + 6 * error)
    if rule == "kl":
        return oracle.kl_root(mean, -mp.log(delta) / c.draws, int(not is_lower))
    if rule == "bernstein":
        upper = oracle.bernstein(mean, square, top, c.draws, delta)
        return max(0, 2 * mean - upper) if is_lower else upper
    variance = (square - mean**2) / top**2
    if is_lower:
        return top * (1 - betting_margin(1 - mean / top, variance, c.draws, delta))
    return top * betting_margin(mean / top, variance, c.draws, delta)


def betting_margin(mean, variance, count, delta):
    """On the sample of two values that has this mean and variance, one of them being 1."""
    other, at_one = mean - variance / (1 - mean), variance / ((1 - mean) ** 2 + variance)
    etas = [1 / (1 + mp.mpf(4) ** -k) for k in range(-3, 5)]

    def at(eta):
        wealth = (1 - eta) ** at_one * (1 - eta * other) ** (1 - at_one)
        return (1 - wealth * (delta / len(etas)) ** (mp.mpf(1) / count)) / eta

    return min(1, *map(at, etas))


def _row(c, name, form, moments, b, tails, d):
    a1, a2, a4 = moments
    choices = len(c.inputs["clip"]["grid"]) if "clip" in c.inputs else 1
    tail = 0 if c.side == "lower" else tails[0]
    if name.startswith(("efron-stein", "theorem-5")):
        radius = _radius(c, name, form, a2, a4, b, tails[1], choices, d)
        return a1 + tail + (-radius if c.side == "lower" else radius)
    if name == "betting":
        return b * _bet(c, a1 / b, a2 / b**2, a4 / b**4, d[name] / choices) + tail
    delta = d[name if name in ("catoni", "unexpected-bernstein") else "pac-bayes-kl"] / choices
    return b * _classical(c, name, a1 / b, a2 and a2 / b**2, delta) + tail


def _radius(c, name, form, a2, a4, b, tail_square, choices, d):
    n, ys = c.n, c.inputs["y_grid"]
    if name == "efron-stein-declared-moment":
        proxy = (a2 + c.inputs["second_moment"]) / n
        return oracle.radius(proxy, c.kl, d["radius"] / choices, ys, form)
    if (name, form) == ("theorem-5", "printed"):
        return oracle.theorem_5(a2, c.kl, n, d["theorem-5"])
    m2 = b**2 * oracle.pac_bayes_kl(a2 / b**2, c.kl, n, d["second-moment"] / choices) + tail_square
    if form == "sharp":
        u2, u4 = a2 / b**2, a4 / b**4
        m2 = b**2 * min(1, _bet(c, u2, u4, u4, d["second-moment"] / choices)) + tail_square
    if name == "efron-stein":
        return oracle.radius((a2 + tail_square + m2) / n, c.kl, d["radius"], ys, form)
    if name == "theorem-5":
        return oracle.radius(min(1, a2 + m2) / n, c.kl, d["radius"], ys, form)
    return mp.sqrt(2 * (1 + min(1, a2 + m2)) / n * (c.kl + 2 * mp.log(2 / d["radius"])))


def _bet(c, m1, m2, m4, delta):
    return oracle.betting(m1, m2, m4, c.kl, c.n, delta, c.inputs["lambda_grid"])


def _classical(c, name, q, s, delta):
    n = c.n
    if name in ("catoni", "unexpected-bernstein"):
        lambdas = list(map(mp.mpf, c.inputs["lambda_grid"]))
        cost = (c.kl + mp.log(len(lambdas) / delta)) / n
        if name == "catoni":
            return min((1 - mp.exp(-lam * q - cost)) / (1 - mp.exp(-lam)) for lam in lambdas)
        etas = [1 - mp.exp(-lam) for lam in lambdas]
        return min(q + s * (-eta - mp.log(1 - eta)) / eta + cost / eta for eta in etas)
    cost = (c.kl + mp.log((n + 1 if name == "pac-bayes-kl-any-n" else 2 * mp.sqrt(n)) / delta)) / n
    if name.startswith("pac-bayes-kl"):
        return oracle.kl_root(q, cost, 0 if c.side == "lower" else 1)
    quadratic = (mp.sqrt(q + cost / 2) + mp.sqrt(cost / 2)) ** 2
    return {
        "mcallester": q + mp.sqrt(cost / 2),
        "refined-pinsker": q + mp.sqrt(2 * q * cost) + 2 * cost,
        "quadratic": quadratic,
        "lambda": quadratic,  # at its best λ
    }[name]


def assert_agrees(c):
    expected = expected_bound(c)
    if c.side == "upper":
        assert expected <= c.bound <= expected * (1 + 1e-7), c.id
    else:
        assert expected - 1e-7 * c.empirical <= c.bound <= expected, c.id
