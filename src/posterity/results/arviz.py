"""One series' posterior in ArviZ's format."""

from importlib.util import find_spec
from typing import Any

import numpy as np
lazy import arviz
lazy import xarray

from posterity import limits
from posterity.distributions.validation import Seed, check_size, generator
from posterity.errors import PosterityError
from posterity.execution.loop import Run

_CHAINS = 4  # the draws are independent, but ArviZ's diagnostics want several


def to_arviz(run: Run, draws: int, seed: Seed) -> Any:
    """See `Fit.to_arviz`."""
    if not find_spec("arviz"):
        raise PosterityError('to_arviz() needs ArviZ; install it with: pip install "posterity[arviz]"')
    (job,), panel, random = run.each(lambda job: job), run.panel, generator(seed)
    block, count = job.block, _CHAINS * limits.check_count("draws", draws, limits.DRAWS // _CHAINS)
    check_size("These draws", 3 * count, block.values.shape[1])
    values, simulation = block.values[0], job.estimate.simulate(block, 0, count, random)
    if simulation is None:
        posterior, rows, by_row = job.estimate.posterior(0), ~np.isnan(values), {}
        sample = posterior.sample(count, random) if job.estimate.names else None  # type: ignore[attr-defined]
        parameters = dict(zip(sample.names, sample.coef.T, strict=True)) if sample else {}
        parameters["curve"] = job.estimate.curve_draws(block, 0, count, random)[:, rows]
    else:
        log_likelihood = simulation.log_likelihood(values)
        parameters, rows = dict(simulation.parameters), ~np.isnan(log_likelihood[0])
        by_row = {
            "posterior_predictive": simulation.replicates(random)[:, rows],
            "log_likelihood": log_likelihood[:, rows],
        }
    times = {panel.time: panel.calendar.times(block.steps[0, rows]).to_numpy()}
    taken = {"chain", "draw", panel.time}

    def dataset(arrays: dict[str, Any]) -> Any:
        variables = {
            f"{name} (column)" if name in taken else name: (
                ("chain", "draw", panel.time)[: 1 + each.ndim],
                each.reshape(_CHAINS, draws, *each.shape[1:]),
            )
            for name, each in arrays.items()
        }
        axes = {"chain": np.arange(_CHAINS), "draw": np.arange(draws)}
        attributes = {"inference_library": "posterity"}
        return xarray.Dataset(
            variables, axes | (times if any(each.ndim > 1 for each in arrays.values()) else {}), attributes
        )

    groups = {"posterior": dataset(parameters), **{name: dataset({panel.value: each}) for name, each in by_row.items()}}
    groups["observed_data"] = xarray.Dataset({panel.value: (panel.time, values[rows])}, times)
    # ArviZ 1 works on xarray's own tree, and earlier releases on a class of theirs.
    return arviz.InferenceData(**groups) if arviz.__version__.startswith("0.") else xarray.DataTree.from_dict(groups)
