"""Draw the manual's pictures again: `python docs/images/make.py`, from the repository's root."""

from pathlib import Path

from PIL import Image  # comes with matplotlib

import posterity as po

CO2 = "examples/co2.csv"

fit = po.fit(CO2)
figures = {
    "fan": fit.forecast(60).plot(history=144),
    "curves": po.fit(CO2, "trend(2) + sinusoid(12)", origin="1961-12").plot(horizon=18),
    "components": fit.plot(kind="components"),
}
for name, figure in figures.items():
    path = Path(__file__).with_name(f"{name}.png")
    figure.savefig(path, dpi=130)
    Image.open(path).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(
        path, optimize=True
    )
