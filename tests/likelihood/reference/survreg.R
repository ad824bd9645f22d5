# Writes survreg.json: simulated rows of all four kinds, and what R's survival package makes of them.
# Run from this folder: Rscript survreg.R
library(survival)
library(jsonlite)

set.seed(2023)
n <- 120
d <- data.frame(
  x1 = round(rnorm(n, 50, 10), 2), g = sample(c("a", "b", "c"), n, replace = TRUE),
  w = sample(1:4, n, replace = TRUE), off = round(runif(n, -0.3, 0.3), 2)
)
d$x2 <- round(0.02 * d$x1 + rnorm(n, 0, 0.2), 3)
y <- exp(1 + 0.02 * d$x1 - 0.5 * d$x2 + 0.3 * (d$g == "b") + rnorm(n, 0, 0.3 + 0.15 * (d$g == "c")))
kind <- sample(c("exact", "bounded", "below", "above"), n, TRUE, c(0.2, 0.5, 0.15, 0.15))
d$lo <- ifelse(kind == "below", NA, round(y * ifelse(kind == "exact", 1, runif(n, 0.6, 0.98)), 2))
d$hi <- ifelse(kind == "above", NA, round(y * ifelse(kind == "exact", 1, runif(n, 1.02, 1.5)), 2))
d$y <- Surv(d$lo, d$hi, type = "interval2")

tight <- survreg.control(maxiter = 200, rel.tolerance = 1e-13)
record <- function(fit) list(
  coef = unname(coef(fit)), scale = I(unname(fit$scale)), cov = unname(vcov(fit)),
  null_llf = fit$loglik[1], llf = fit$loglik[2], aic = AIC(fit)
)
dists <- c(
  normal = "gaussian", logistic = "logistic", student_t = "t", extreme_value = "extreme",
  lognormal = "lognormal", loglogistic = "loglogistic", weibull = "weibull"
)
fits <- lapply(dists, function(dist) {
  plain <- survreg(y ~ x1 + x2 + g, d, dist = dist, control = tight)
  upper_decile <- predict(plain, d[1:5, ], type = "quantile", p = 0.9, se.fit = TRUE)
  list(
    plain = record(plain),
    weighted = record(survreg(y ~ x1 + x2 + g, d, weights = w, dist = dist, control = tight)),
    offset = record(survreg(y ~ x1 + x2 + g + offset(off), d, dist = dist, control = tight)),
    fixed = record(survreg(y ~ x1 + x2 + g, d, scale = 1.5, dist = dist, control = tight)),
    strata = record(survreg(y ~ x1 + x2 + strata(g), d, dist = dist, control = tight)),
    no_intercept = record(survreg(y ~ 0 + x1 + x2, d, dist = dist, control = tight)),
    quantile = unname(upper_decile$fit), quantile_se = unname(upper_decile$se.fit)
  )
})
fits$student_t$df7 <- record(survreg(y ~ x1 + x2 + g, d, dist = "t", parms = 7, control = tight))

d$y <- NULL
version <- paste("survival", packageVersion("survival"), "on", R.version.string)
write_json(
  list(version = version, data = d, fits = fits), "survreg.json",
  digits = I(13), auto_unbox = TRUE, dataframe = "columns", na = "null"
)
