# Writes margins.json: means, shares and quantiles of exact rows under five designs, and Rubin's
# rules. Run in this folder: Rscript margins.R
suppressMessages({library(survey); library(mitools); library(jsonlite)})
set.seed(1)
d <- expand.grid(row = 1:8, psu = 1:4, stratum = 1:3)
n <- nrow(d)
d$x <- round(rnorm(n), 2)
d$g <- sample(c("a", "b", "c"), n, TRUE)
d$w <- round(runif(n, 5, 20), 1)
d$y <- round(exp(3 + 0.5 * d$x + rep(rnorm(12, 0, 0.3), each = 8) + rnorm(n, 0, 0.5)), 2)
d$n_psu <- 6 + d$stratum
d$n_row <- 20
clustered <- svydesign(~psu, strata = ~stratum, weights = ~w, nest = TRUE, data = d)
designs <- list(
  weights = svydesign(~1, weights = ~w, data = d),
  clustered = clustered,
  two_stages = svydesign(~psu + row, strata = ~stratum, weights = ~w, fpc = ~n_psu + n_row,
                         nest = TRUE, data = d),
  subpopulation = subset(clustered, x > -0.5),
  jackknife = as.svrepdesign(clustered, "JKn")
)
pair <- function(found) list(estimate = unname(coef(found)), error = unname(c(SE(found))))
results <- lapply(designs, function(design) {
  by_group <- svyby(~y, ~g, design, svymean, covmat = TRUE)
  list(
    mean = pair(svymean(~y, design)),
    by_group = pair(by_group),
    difference = pair(svycontrast(by_group, c(-1, 1, 0))),
    share = pair(svyby(~as.numeric(y <= 15), ~g, design, svymean)),
    quantiles = unname(coef(svyquantile(~y, design, c(0.1, 0.5, 0.9), qrule = "math")))
  )
})

completed <- matrix(round(rnorm(20 * 4, 0, 0.5), 2), 20) + d$x[1:20] + round(rnorm(20), 2)
fits <- lapply(1:4, function(j) lm(completed[, j] ~ d$x[1:20]))
pooled <- MIcombine(fits)
write_json(
  list(
    data = as.list(d), results = results,
    replicates = unname(weights(designs$jackknife, "analysis")),
    pooled = list(completed = completed, estimate = unname(coef(pooled)),
                  covariance = unname(vcov(pooled)), df = unname(pooled$df),
                  missing_information = unname(pooled$missinfo))
  ),
  "margins.json", digits = 12
)
