# Means, shares and medians of exact rows, from the survey package. From the repository's root:
# Rscript tests/descriptive/reference/survey.R
library(survey)
set.seed(14)
n <- 144
d <- data.frame(stratum = rep(1:4, each = 36), psu = rep(1:24, each = 6), unit = 1:n)
d$g <- sample(c("a", "b", "c"), n, TRUE)
d$y <- round(exp(rnorm(n, 3, 0.6) + rnorm(24, 0, 0.3)[d$psu]), 2)
d$w <- round(runif(n, 5, 30), 1)
d$psus <- c(10, 20, 30, 15)[d$stratum]
d$units <- 8 + d$psu
d$inside <- runif(n) < 0.7
d$low <- as.numeric(d$y <= 15)

clustered <- svydesign(~psu, strata = ~stratum, weights = ~w, data = d)
jackknife <- as.svrepdesign(svydesign(~psu, weights = ~w, data = d), type = "JK1")
replicates <- round(weights(jackknife, "analysis"), 4)
replicated <- function(...) svrepdesign(data = d, weights = ~w, repweights = replicates, ...)
designs <- list(
  simple = svydesign(~1, weights = ~ rep(1, n), data = d),
  weighted = svydesign(~1, weights = ~w, data = d),
  stratified = svydesign(~1, strata = ~stratum, weights = ~w, data = d),
  clustered = clustered,
  two_stages = svydesign(~ psu + unit, strata = ~stratum, weights = ~w, fpc = ~ psus + units, data = d),
  subpopulation = subset(clustered, inside),
  jackknife = replicated(type = "JK1", scale = 23 / 24),
  acs = replicated(type = "ACS", mse = TRUE)
)
found <- lapply(designs, function(design) {
  whole <- svymean(~ y + low, design)
  by <- svyby(~y, ~g, design, svymean, covmat = TRUE)
  median <- svyquantile(~y, design, 0.5)
  list(
    whole = unname(coef(whole)), whole_se = unname(SE(whole)),
    by = unname(coef(by)), by_covariance = unname(vcov(by)[, ]),
    median = unname(coef(median))
  )
})
jsonlite::write_json(
  list(version = as.character(packageVersion("survey")), data = d, replicates = replicates, designs = found),
  "tests/descriptive/reference/survey.json", digits = 12, dataframe = "columns", auto_unbox = TRUE
)
