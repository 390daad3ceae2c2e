# Fits one response, then prints the seconds that it took and the predictions, row by row.
arguments <- commandArgs(trailingOnly = TRUE)
load_matrix <- function(name) {
  unname(as.matrix(read.table(file.path(arguments[1], paste0(name, ".txt")))))
}
p <- as.integer(arguments[3])
by_variable <- function(flat) {
  parts <- lapply(seq_len(p), function(k) flat[, seq(k, ncol(flat), by = p), drop = FALSE])
  setNames(parts, paste0("x", seq_len(p)))
}
old <- by_variable(load_matrix("X"))
new <- by_variable(load_matrix("new"))
Y <- load_matrix("Y")
s_points <- seq(0, 1, length.out = ncol(old[[1]]))
t_points <- seq(0, 1, length.out = ncol(Y))
suppressMessages(library(arguments[2], character.only = TRUE))

start <- proc.time()[["elapsed"]]
sink(nullfile())
if (arguments[2] == "refund") {
  terms <- sprintf("ff(%s, xind = s_points, check.ident = FALSE)", names(old))
  if (length(s_points) == length(t_points)) terms <- c(terms, names(old))
  fit <- pffr(reformulate(terms, "Y"), yind = t_points, data = c(old, list(Y = Y)),
              algorithm = "bam", method = "fREML")
  predicted <- predict(fit, newdata = new)
} else {
  fit <- cv.sigcom(unname(old), Y, rep(list(s_points), p), t_points)
  predicted <- pred.sigcom(fit, unname(new))
}
sink()
cat(proc.time()[["elapsed"]] - start, t(predicted))
