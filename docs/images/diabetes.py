"""Draws diabetes.png, beside this file, from the diabetes data of Efron et al. (2004)."""

import io
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image
from sklearn.datasets import load_diabetes

import riata

X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
cv = riata.cv_path(X, y)

figure = Figure(figsize=(11, 4), layout="constrained")
left, right = figure.subplots(1, 2)
cv.path.plot(ax=left)
cv.plot(ax=right)

drawn = io.BytesIO()
figure.savefig(drawn, dpi=130)
small = Image.open(drawn).convert("RGB").quantize(256)
small.save(Path(__file__).with_suffix(".png"), optimize=True)
