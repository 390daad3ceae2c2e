# Prints the seconds of a mixed model, and the errors of the girls' mean and the boys' excess.
suppressMessages(library(mgcv))
read <- function(name) read.table(file.path(commandArgs(TRUE)[1], paste0(name, ".txt")))
visits <- setNames(cbind(read("X"), read("Y")), c("child", "boy", "day", "y"))
visits$child <- factor(visits$child)
formula <- y ~ s(day, k = 20) + s(day, by = boy, k = 20) + s(day, child, bs = "fs", k = 6)
seconds <- system.time(fit <- suppressWarnings(bam(formula, data = visits, discrete = TRUE)))[3]
at <- function(boy) {
  new <- data.frame(day = read("days")[[1]], boy = boy, child = visits$child[1])
  predict(fit, new, type = "lpmatrix", exclude = "s(day,child)", discrete = FALSE)
}
contrasts <- rbind(at(0), at(1) - at(0))
cat(seconds, sqrt(rowSums((contrasts %*% fit$Vp) * contrasts)))
