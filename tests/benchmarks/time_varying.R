# Times tvRRR on the series in a folder, for time_varying.py.
# Arguments: the folder, the model, and a rank or "auto". Prints seconds and a result.
suppressMessages(library(tvRRR))
arguments <- commandArgs(trailingOnly = TRUE)
read_part <- function(name) {
  unname(as.matrix(read.table(file.path(arguments[1], name))))
}
X <- read_part("X.txt")
y <- read_part("y.txt")
timed <- function(...) {
  start <- proc.time()[["elapsed"]]
  capture.output(fit <- tvRRR(X, y, model = arguments[2], silent = TRUE, ...))
  list(seconds = proc.time()[["elapsed"]] - start, fit = fit)
}

if (arguments[3] == "auto") {
  run <- timed(d_max = min(ncol(X), ncol(y)))
  cat(run$seconds, run$fit$rank, "\n")
} else {
  # The difference of two runs leaves out the start, and a first warms up the JIT.
  runs <- lapply(c(2, 2, 7), function(maxit) {
    timed(d = as.integer(arguments[3]), select_rank = FALSE, maxit = maxit)
  })
  counts <- sapply(runs, function(run) run$fit$iter)
  extra <- counts[3] - counts[2]
  cat((runs[[3]]$seconds - runs[[2]]$seconds) / extra, extra, "\n")
}
