# Writes flexsurv.json: simulated rows of all four kinds, and what R's flexsurv makes of them.
# Run from this folder: Rscript flexsurv.R
library(flexsurv)
library(jsonlite)

set.seed(2024)
n <- 400
d <- data.frame(x = round(rnorm(n), 2), arm = rbinom(n, 1, 0.5))
y <- rgenf(n, mu = 2 + 0.3 * d$x - 0.4 * d$arm, sigma = 0.5, Q = 0.4, P = 1.2)
kind <- sample(c("exact", "bounded", "below", "above"), n, TRUE, c(0.3, 0.5, 0.1, 0.1))
d$lo <- ifelse(kind == "below", NA, signif(y * ifelse(kind == "exact", 1, runif(n, 0.6, 0.98)), 4))
d$hi <- ifelse(kind == "above", NA, signif(y * ifelse(kind == "exact", 1, runif(n, 1.02, 1.5)), 4))
# flexsurv truncates on the left only where rows are exact or right-censored.
d$entry <- signif(y * runif(n, 0, 0.7), 3)
d$time <- signif(y, 4)
d$event <- as.integer(kind != "above")

record <- function(formula, dist) {
  control <- list(reltol = 1e-16, maxit = 5000)
  fit <- flexsurvreg(formula, data = d, dist = dist, control = control)
  profile <- data.frame(x = 0.5, arm = 1)
  list(
    llf = fit$loglik, estimate = as.list(fit$res[, "est"]), se = as.list(fit$res[, "se"]),
    upper_decile = summary(fit, profile, type = "quantile", quantiles = 0.9, ci = FALSE)[[1]]$est
  )
}
dists <- c(
  exponential = "exp", gamma = "gamma", generalized_gamma = "gengamma", gompertz = "gompertz",
  gb2 = "genf"
)
fits <- lapply(dists, function(dist) list(
  censored = record(Surv(lo, hi, type = "interval2") ~ x + arm, dist),
  delayed = record(Surv(entry, time, event) ~ x + arm, dist)
))

version <- paste("flexsurv", packageVersion("flexsurv"), "on", R.version.string)
write_json(
  list(version = version, data = d, fits = fits), "flexsurv.json",
  digits = I(13), auto_unbox = TRUE, dataframe = "columns", na = "null"
)
