# Writes curves.json: flexsurv's ratios, survival and hazard for the rows of flexsurv.json.
# Run from this folder: Rscript curves.R
library(flexsurv)
library(jsonlite)

d <- as.data.frame(fromJSON("flexsurv.json")$data)
times <- c(1, 4, 9, 25)
record <- function(dist) {
  # The default step of optim's differences is too long for the Gompertz shape.
  steps <- rep(1e-4, 2 + length(flexsurv.dists[[dist]]$pars))
  fit <- flexsurvreg(
    Surv(lo, hi, type = "interval2") ~ x + arm, data = d, dist = dist,
    control = list(reltol = 1e-16, maxit = 5000, ndeps = steps)
  )
  curve <- function(type) {
    summary(fit, data.frame(x = 0.5, arm = 1), type = type, t = times, ci = FALSE)[[1]]$est
  }
  list(
    estimate = fit$res[c("x", "arm"), "est"], se = fit$res[c("x", "arm"), "se"],
    survival = curve("survival"), hazard = curve("hazard")
  )
}
# The coefficients of the first three are log hazard ratios, and those of the rest log time ratios.
dists <- c(
  weibull = "weibullPH", exponential = "exp", gompertz = "gompertz", loglogistic = "llogis",
  lognormal = "lnorm", generalized_gamma = "gengamma"
)
version <- paste("flexsurv", packageVersion("flexsurv"), "on", R.version.string)
write_json(
  list(version = version, times = times, fits = lapply(dists, record)), "curves.json",
  digits = I(10), auto_unbox = TRUE
)
