# Usage: Rscript glmer.R sessions.csv nAGQ
# Prints the CPU seconds of the fit, then the six coefficients. Sessions are summed into cells first, untimed.
suppressMessages(library(lme4))
arguments <- commandArgs(TRUE)
cells <- read.csv(arguments[1], stringsAsFactors = TRUE)
formula <- cbind(bounces, sessions - bounces) ~ bookmarks + lines + holiday + desktop + daytime + returning +
  (1 | page) + (1 | referrer)
time <- system.time(fit <- glmer(formula, cells, binomial, nAGQ = as.integer(arguments[2])))
cat(time[["user.self"]] + time[["sys.self"]], fixef(fit)[-1], "\n")
