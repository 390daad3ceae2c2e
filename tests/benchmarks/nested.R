# Times the NRRR package's selection of three ranks. Prints seconds, r, rx and ry.
arguments <- commandArgs(trailingOnly = TRUE)
load_matrix <- function(name) unname(as.matrix(read.table(file.path(arguments[1], name))))
X <- load_matrix("X.txt")
Y <- load_matrix("Y.txt")
p <- as.integer(arguments[3])
d <- as.integer(arguments[4])
shape <- list(Y = Y, X = X, jx = ncol(X) / p, jy = ncol(Y) / d, p = p, d = d, n = nrow(X))
invisible(loadNamespace("NRRR"))
set.seed(0)
seconds <- system.time(
  fit <- if (arguments[2] == "cv") {
    do.call(NRRR::NRRR.cv, c(shape, list(norder = load_matrix("order.txt")[, 1])))
  } else {
    do.call(NRRR::NRRR.ic, c(shape, list(ic = "BIC")))
  }
)[["elapsed"]]
cat(seconds, fit$rank, fit$rx, fit$ry, "\n")
