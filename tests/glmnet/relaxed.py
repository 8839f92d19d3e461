"""Stores the answers of cv.glmnet(relax = TRUE):

PYTHONPATH=tests python -m glmnet.relaxed RSCRIPT
"""

import json
import subprocess
import sys

import numpy as np
from glmnet.references import HERE, folds_of, generated

SCRIPT = """
suppressMessages({library(glmnet); library(jsonlite)})
job <- fromJSON(file("stdin"))
glmnet.control(thresh = 1e-20, maxit = 1e8)
arguments <- c(list(x = job$X, y = job$y), job$options)
lambdas <- do.call(glmnet, arguments)$lambda[1] * job$shares
cv <- do.call(cv.glmnet, c(arguments, list(lambda = lambdas, foldid = job$folds + 1, relax = TRUE)))
r <- cv$relaxed
cat(toJSON(list(lambdas = lambdas, mean = unname(lapply(r$statlist, function(s) unname(s$cvm))),
                refits = t(unname(as.matrix(cv$glmnet.fit$relaxed$beta))),
                min = c(r$lambda.min, r$gamma.min), one_se = c(r$lambda.1se, r$gamma.1se)),
           digits = I(12)))
"""


def ask_glmnet(rscript, name):
    X, y, options = generated(name)
    spelling = {"l1_ratio": "alpha", "sample_weight": "weights"}
    job = {"X": X, "y": y, "folds": folds_of(y), "shares": np.geomspace(0.7, 0.02, 6)}
    job["options"] = {spelling.get(key, key): value for key, value in options.items()}
    text = json.dumps(job, default=np.ndarray.tolist)
    return subprocess.check_output([rscript, "-e", SCRIPT], input=text, text=True)


if __name__ == "__main__":
    names = "lasso", "elastic-net", "weights-offset", "binomial", "poisson"
    lines = [f'"{name}": {ask_glmnet(sys.argv[1], name)}' for name in names]
    (HERE / "relaxed.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
