# Fits the licking data. Prints the seconds, and then the rate's effect and its error.
arguments <- commandArgs(trailingOnly = TRUE)
load_matrix <- function(name) {
  unname(as.matrix(read.table(file.path(arguments[1], paste0(name, ".txt")))))
}
Y <- load_matrix("Y")
X <- load_matrix("X")
trials <- data.frame(rate = X[, 1], mouse = factor(X[, 2]), session = factor(X[, 3]))
suppressMessages(library(arguments[2], character.only = TRUE))

start <- proc.time()[["elapsed"]]
sink(nullfile())
if (arguments[2] == "lme4") {
  found <- apply(Y, 2, function(y) {
    fit <- suppressMessages(suppressWarnings(
      lmer(y ~ rate + (1 + rate | mouse) + (1 | mouse:session), cbind(trials, y = y))
    ))
    coef(summary(fit))["rate", 1:2]
  })
} else {
  trials$Y <- Y
  model <- Y ~ rate + s(mouse, bs = "re")
  fit <- if (arguments[3] == "default") {
    pffr(model, yind = seq_len(ncol(Y)), data = trials, family = binomial())
  } else {
    pffr(model, yind = seq_len(ncol(Y)), data = trials, family = binomial(),
         algorithm = "bam", method = "fREML", discrete = TRUE)
  }
  found <- t(coef(fit, n1 = ncol(Y))$smterms[[grep("rate", names(fit$smooth))]]$coef[, c("value", "se")])
}
sink()
cat(proc.time()[["elapsed"]] - start, t(found))
