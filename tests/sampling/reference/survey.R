# Reference values from R's survey 4.5, survival and estimatr.
#
#     Rscript survey.R simulated survey.json     the stored values
#     Rscript survey.R published out.json        the same on the survey package's own data
#
# Each case has the arguments of rs.SurveyDesign beside what R makes of the same design.
suppressMessages({library(survey); library(jsonlite)})
args <- commandArgs(TRUE)
out <- list(data = list(), cases = list())

# svysurvreg's scores are wrong on bounded rows, so these are numerical.
interval_errors <- function(design) {
  d <- design$variables
  refit <- function(w, d) {
    d$own <- w
    fit <- survreg(Surv(lo, hi, type = "interval2") ~ x + kind, d[w > 0, ], weights = own,
                   dist = "gaussian", control = survreg.control(rel.tolerance = 1e-13))
    c(coef(fit), log(fit$scale))
  }
  if (inherits(design, "svyrep.design")) return(SE(withReplicates(design, refit)))
  w <- weights(design)
  X <- model.matrix(~ x + kind, d)
  rows <- function(p) {
    at <- function(end, open) pnorm(ifelse(is.na(end), open, end), X %*% head(p, -1), exp(tail(p, 1)))
    log(at(d$hi, Inf) - at(d$lo, -Inf))
  }
  slopes <- function(f, p) sapply(seq_along(p), function(j) {
    moved <- function(by) f(p + by * (seq_along(p) == j))
    (8 * (moved(1e-3) - moved(-1e-3)) - (moved(2e-3) - moved(-2e-3))) / 12e-3
  })
  p <- refit(w, d)
  hessian <- slopes(function(p) colSums(w * slopes(rows, p)), p)
  SE(svytotal(slopes(rows, p) %*% solve(hessian), design))
}

add <- function(name, data, design, arguments, subpopulation = NULL) {
  df <- degf(design)
  if (!is.null(subpopulation)) design <- subset(design, design$variables[[subpopulation]])
  fit <- svyglm(y ~ x + kind, design, control = glm.control(epsilon = 1e-13))
  found <- list(
    data = data, arguments = arguments, subpopulation = subpopulation, df = df,
    coef = unname(coef(fit)), se = unname(SE(fit)), wald = c(regTermTest(fit, ~ x + kind, df = Inf)$chisq),
    mean_se = c(SE(svymean(~ y, design))), by_se = unname(SE(svyby(~ y, ~ kind, design, svymean))))
  if ("lo" %in% names(design$variables)) found$interval_se <- unname(interval_errors(design))
  out$cases[[name]] <<- found
}

# The multipliers are stored once for each distinct row of them.
add_replicates <- function(name, data, design, type, ..., subpopulation = NULL) {
  factors <- signif(weights(design, "analysis") / weights(design, "sampling"), 15)
  key <- apply(signif(factors, 10), 1, paste, collapse = " ")
  arguments <- list(weights = "w", replicate_type = type, ...)
  add(name, data, design, arguments, subpopulation)
  out$cases[[name]]$factors <<- unname(factors[!duplicated(key), ])
  out$cases[[name]]$factor_row <<- match(key, unique(key)) - 1
}

simulated <- function() {
  set.seed(1)
  d <- data.frame(stratum = rep(1:7, each = 24), psu = rep(1:4, each = 6), id = 1:168)
  d$pair <- (d$psu + 1) %/% 2
  d$town <- 4 * d$stratum + d$psu
  d$x <- round(rnorm(168) + rnorm(32)[d$town], 2)
  d$kind <- sample(c("a", "b", "c"), 168, TRUE)
  d$w <- round(runif(168, 5, 40) * sqrt(d$stratum), 1)
  d$y <- round(d$x + (d$kind == "b") + 0.3 * d$stratum + 0.6 * rnorm(32)[d$town] + rnorm(168), 2)
  d$lo <- ifelse(d$y < -1, NA, pmin(floor(d$y), 4))
  d$hi <- ifelse(d$y >= 4, NA, pmax(floor(d$y) + 1, -1))
  d$towns <- c(4, 6, 9, 12, 20, 40, 80)[d$stratum]  # the first stratum is a census
  d$people <- 6 + 3 * (d$town %% 5)
  d$rate <- 24 / (20 * d$stratum + 10)
  d$inside <- d$x > -0.5 & d$psu != 2 & d$stratum != 3
  d$lonely <- ifelse(d$town == 32, 8, d$stratum)
  out$data$main <<- d
  stage <- function(name, arguments, ..., subpopulation = NULL)
    add(name, "main", svydesign(data = d, nest = TRUE, ...), arguments, subpopulation)
  usual <- list(weights = "w", strata = "stratum", cluster = "psu")
  stage("weights", list(weights = "w"), ids = ~1, weights = ~w)
  stage("strata", usual[1:2], ids = ~1, weights = ~w, strata = ~stratum)
  stage("clusters", list(weights = "w", cluster = "town"), ids = ~town, weights = ~w)
  stage("nested", usual, ids = ~psu, weights = ~w, strata = ~stratum)
  stage("subpopulation", usual, ids = ~psu, weights = ~w, strata = ~stratum, subpopulation = "inside")
  stage("fraction", c(usual[1:2], fpc = "rate"), ids = ~1, weights = ~w, strata = ~stratum, fpc = ~rate)
  two <- list(strata = "stratum", cluster = c("psu", "id"), fpc = c("towns", "people"))
  stage("two stages", two, ids = ~psu + id, strata = ~stratum, fpc = ~towns + people)
  stage("two stages, subpopulation", c(two, weights = "w"), ids = ~psu + id, strata = ~stratum,
        fpc = ~towns + people, weights = ~w, subpopulation = "inside")
  for (rule in c("adjust", "average", "certainty")) {
    options(survey.lonely.psu = rule)
    stage(rule, list(weights = "w", strata = "lonely", cluster = "psu", single_unit = rule),
          ids = ~psu, weights = ~w, strata = ~lonely)
  }
  pairs <- svydesign(~pair, strata = ~stratum, weights = ~w, data = d, nest = TRUE)
  fours <- svydesign(~psu, strata = ~stratum, weights = ~w, data = d, nest = TRUE)
  add_replicates("brr", "main", as.svrepdesign(pairs, "BRR"), "brr")
  fay <- as.svrepdesign(pairs, "Fay", fay.rho = 0.3, mse = TRUE)
  add_replicates("fay", "main", fay, "fay", rho = 0.3, mse = TRUE, subpopulation = "inside")
  add_replicates("jk1", "main", as.svrepdesign(svydesign(~stratum, weights = ~w, data = d), "JK1"), "jk1")
  add_replicates("jkn", "main", as.svrepdesign(pairs, "JKn"), "jkn", scale = 0.5)
  add_replicates("bootstrap", "main", as.svrepdesign(fours, "subbootstrap", replicates = 12), "bootstrap")
  given <- function(factors, type) suppressWarnings(suppressMessages(
    svrepdesign(d, factors, ~w, data = d, type = type, combined.weights = FALSE)))
  signs <- 2 * hadamard(11)[(d$town %% 11) + 1, ] - 1
  differences <- 1 + (signs - (2 * hadamard(11)[(d$town %% 11) + 2, ] - 1)) / 2^1.5
  add_replicates("acs", "main", given(differences, "ACS"), "acs")
  add_replicates("sdr", "main", given(differences, "successive-difference"), "sdr")
  halves <- sapply(1:7, function(h) ifelse(d$stratum == h, 2 * (d$pair - 1), 1))
  add_replicates("jk2", "main", given(halves, "JK2"), "jk2")

  d$treated <- as.numeric(d$town %in% 5:7)
  d$cell <- pmin(d$town, 26)  # unequal sizes
  robust <- function(fit) list(se = unname(fit$std.error), df = unname(fit$df), p = unname(fit$p.value),
                               lower = unname(fit$conf.low), upper = unname(fit$conf.high))
  out$cr2 <<- robust(estimatr::lm_robust(y ~ x + treated + kind, d, clusters = cell))
  # estimatr gives HC2 the residual degrees of freedom, so each row is made a cluster.
  out$hc2 <<- robust(estimatr::lm_robust(y ~ x + treated + kind, d[1:30, ], clusters = id))
}

published <- function() {
  data(api); data(nhanes); data(scd); data(mu284)
  keep <- function(name, d, y, x, kind, ...) {
    d <- cbind(data.frame(y = y, x = x, kind = as.character(kind)), d[c(...)])
    out$data[[name]] <<- d
    d
  }
  schools <- function(name, d, ...) {
    d <- keep(name, transform(d, w = pw, poor = meals > 30), d$api00, d$ell / 10, d$stype, "w", "poor", ...)
    d$lo <- floor(d$y / 100); d$hi <- d$lo + 1
    out$data[[name]] <<- d
  }
  d <- schools("apistrat", apistrat, "fpc")
  add("apistrat", "apistrat", svydesign(~1, strata = ~kind, weights = ~w, fpc = ~fpc, data = d),
      list(weights = "w", strata = "kind", fpc = "fpc"))
  d <- schools("apisrs", apisrs, "fpc")
  add("apisrs", "apisrs", svydesign(~1, fpc = ~fpc, data = d), list(fpc = "fpc"))
  d <- schools("apiclus1", apiclus1, "dnum", "fpc")
  one <- svydesign(~dnum, weights = ~w, fpc = ~fpc, data = d)
  add("apiclus1", "apiclus1", one, list(weights = "w", cluster = "dnum", fpc = "fpc"))
  add("apiclus1, poor", "apiclus1", one, list(weights = "w", cluster = "dnum", fpc = "fpc"), "poor")
  jackknife <- as.svrepdesign(one)
  add_replicates("apiclus1, jackknife", "apiclus1", jackknife, "jk1", scale = jackknife$scale)
  set.seed(1)
  boot <- as.svrepdesign(one, "bootstrap", replicates = 60)
  add_replicates("apiclus1, bootstrap", "apiclus1", boot, "bootstrap", scale = boot$scale)
  d <- schools("apiclus2", apiclus2, "dnum", "snum", "fpc1", "fpc2")
  out$data$apiclus2$fpc2 <<- c(d$fpc2)
  add("apiclus2", "apiclus2", svydesign(~dnum + snum, fpc = ~fpc1 + fpc2, data = d),
      list(cluster = c("dnum", "snum"), fpc = c("fpc1", "fpc2")))
  d <- keep("mu284", mu284, mu284$y1, mu284$id2, mu284$id1 %% 2 == mu284$id2 %% 2, "id1", "id2", "n1", "n2")
  add("mu284", "mu284", svydesign(~id1 + id2, fpc = ~n1 + n2, data = d),
      list(cluster = c("id1", "id2"), fpc = c("n1", "n2")))
  d <- transform(nhanes, w = WTMEC2YR, known = !is.na(HI_CHOL))
  d <- keep("nhanes", d, d$HI_CHOL, as.numeric(d$agecat), d$race, "w", "SDMVSTRA", "SDMVPSU", "known")
  design <- svydesign(~SDMVPSU, strata = ~SDMVSTRA, weights = ~w, nest = TRUE, data = d)
  add("nhanes", "nhanes", design, list(weights = "w", strata = "SDMVSTRA", cluster = "SDMVPSU"), "known")
  jackknife <- as.svrepdesign(design, "JKn")
  add_replicates("nhanes, jackknife", "nhanes", jackknife, "jkn", scale = jackknife$rscales,
                 subpopulation = "known")
  d <- keep("scd", transform(scd, w = 1), scd$alive, scd$arrests, scd$ambulance, "w", "ESA", "ambulance")
  design <- svydesign(~ambulance, strata = ~ESA, weights = ~w, nest = TRUE, data = d)
  add("scd", "scd", design, list(weights = "w", strata = "ESA", cluster = "ambulance"))
  add_replicates("scd, Fay", "scd", as.svrepdesign(design, "Fay", fay.rho = 0.3), "fay", rho = 0.3)
}

get(args[1])()
write_json(out, args[2], digits = 12, auto_unbox = TRUE, dataframe = "columns", na = "null", null = "null")
