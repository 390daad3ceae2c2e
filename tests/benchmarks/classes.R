# Prints the seconds that refund's pfr takes, and its probabilities for new curves.
suppressMessages(library(refund))
read <- function(name) as.matrix(read.table(file.path(commandArgs(TRUE)[1], name)))
x <- read("X.txt")
y <- drop(read("y.txt"))
time <- system.time(fit <- pfr(y ~ lf(x), family = binomial, method = "REML"))
cat(time[["elapsed"]], predict(fit, list(x = read("new.txt")), type = "response"))
