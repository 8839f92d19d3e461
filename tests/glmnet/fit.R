# Fits the problem that references.py wrote to a folder, with glmnet at a tight threshold.
suppressMessages({library(glmnet); library(jsonlite)})
setwd(commandArgs(TRUE)[1])
job <- fromJSON("job.json")
read <- function(name) readBin(name, "double", file.size(name) / 8)
X <- sparseMatrix(i = read("row"), j = read("col"), x = read("data"), dims = job$shape, index1 = FALSE)
if (!job$sparse) X <- as.matrix(X)

arguments <- c(list(x = X, y = job$y), job$options)
top <- do.call(glmnet, c(arguments, nlambda = 5, lambda.min.ratio = 0.5))$lambda[1]
lambdas <- top * job$shares
tight <- c(arguments, list(lambda = lambdas, control = list(thresh = 1e-20, maxit = 1e8)))
cv <- do.call(cv.glmnet, c(tight, list(foldid = job$folds + 1)))
fit <- cv$glmnet.fit
stopifnot(length(fit$lambda) == length(lambdas))

slopes <- if (is.list(fit$beta)) fit$beta else list(fit$beta)
writeBin(unlist(lapply(slopes, function(beta) as.vector(as.matrix(beta)))), "coefs")
writeBin(as.vector(fit$a0), "intercepts")
result <- list(version = as.character(packageVersion("glmnet")), top = top, lambdas = lambdas,
               mean = cv$cvm, se = cv$cvsd, lambda_min = cv$lambda.min, lambda_1se = cv$lambda.1se)
write_json(result, "result.json", digits = I(17), auto_unbox = TRUE)
