# Writes lme4.json: simulated exact rows, and what lmer makes of them by maximum likelihood and REML.
# Run from this folder: Rscript lme4.R
library(lme4)
library(jsonlite)

set.seed(2025)
n <- 360
d <- data.frame(g = sample(45, n, TRUE), h = sample(9, n, TRUE), k = sample(6, n, TRUE))
d$a <- (d$g - 1) %/% 3
d$b <- (d$g - 1) %% 3
d$x <- round(50 + 10 * rnorm(n), 1)
d$z <- round(rnorm(n), 2)
effect <- function(f, sd) rnorm(max(f) + 1, 0, sd)[f + 1]
d$y <- round(
  3 + 0.05 * d$x - 0.5 * d$z + effect(d$g, 1) + effect(d$a, 0.8) + effect(d$h, 0.7) +
    effect(d$g, 0.04) * (d$x - 40) + (effect(d$g, 0.5) + effect(d$a, 0.5) + effect(d$h, 0.4)) * d$z +
    rnorm(n, 0, 0.7), 3
)

record <- function(terms) {
  formula <- paste("y ~ x + z +", terms)
  control <- lmerControl("bobyqa", optCtrl = list(rhoend = 1e-10, maxfun = 1e5), calc.derivs = FALSE)
  fit <- lmer(as.formula(formula), d, REML = FALSE, control = control)
  parts <- as.data.frame(VarCorr(fit))
  parts <- parts[parts$grp != "Residual", ]
  # From its default start, lmer stops at a lower, singular maximum for three correlated effects.
  reml <- lmer(as.formula(formula), d, control = control, start = getME(fit, "theta"))
  reml <- as.data.frame(VarCorr(reml))
  reml <- reml[reml$grp != "Residual", ]
  list(
    formula = formula, llf = as.numeric(logLik(fit)), aic = AIC(fit), params = unname(fixef(fit)),
    errors = unname(sqrt(diag(as.matrix(vcov(fit))))), scale = sigma(fit),
    sd = sort(parts$sdcor[is.na(parts$var2)]), corr = I(sort(parts$sdcor[!is.na(parts$var2)])),
    reml_sd = sort(reml$sdcor[is.na(reml$var2)]), reml_corr = I(sort(reml$sdcor[!is.na(reml$var2)])),
    fitted = unname(fitted(fit)[1:20])
  )
}
terms <- c(
  "(1 | g)", "(0 + z | g)", "(1 + x | g)", "(1 + z || g)", "(1 + x + z | g)", "(1 | a/b)",
  "(1 + z | a/b)", "(1 | g) + (1 | h)", "(1 + z | g) + (1 + z | h)", "(1 | a/b) + (1 | h)",
  "(1 | g) + (1 | k)"
)
fits <- lapply(terms, record)

# A variance that is estimated at 0, and its profile-likelihood interval.
d$none <- seq_len(n) %% 14
flat <- lmer(z ~ 1 + (1 | none), d, REML = FALSE)
stopifnot(isSingular(flat))
limit <- suppressWarnings(confint(flat, ".sig01", quiet = TRUE))[2]

found <- list(version = as.character(packageVersion("lme4")), data = d, fits = fits, limit = limit)
write_json(found, "lme4.json", dataframe = "columns", auto_unbox = TRUE, digits = 10)
