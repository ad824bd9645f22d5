# Writes mgcv.json: simulated rows, and mgcv's REML fits to them. Run it in this folder.
library(mgcv)
set.seed(16)
n <- 240
d <- data.frame(x = runif(n), z = rexp(n), w = rnorm(n), g = sample(c("a", "b", "c"), n, TRUE))
d[1:3] <- round(d[1:3], 3)
d$y <- round(sin(6 * d$x) + sqrt(d$z) + d$w * d$x + (d$g == "b") * d$x^2 * 2 +
  rnorm(n) * exp(-0.7 + 0.6 * cos(5 * d$x)), 3)
d$lo <- ifelse(d$y < -1, -Inf, pmin(floor(d$y), 3))
d$hi <- ifelse(d$y >= 3, Inf, pmax(floor(d$y) + 1, -1))
rows <- d[c("x", "z", "w", "g", "y")]
d$g <- factor(d$g)
# cnorm takes the finite end of a one-sided row first.
d$ends <- cbind(ifelse(is.finite(d$lo), d$lo, d$hi), ifelse(is.finite(d$lo), d$hi, -Inf))
new <- data.frame(
  x = c(-0.3, 0.1, 0.35, 0.6, 0.9, 1.4), z = c(0.2, 1, 9, 0.5, 2, 0.05),
  w = c(0, 1, -1, 0.5, 2, -0.5), g = c("a", "b", "c", "a", "b", "c")
)

describe <- function(formula, family = gaussian()) {
  control <- gam.control(epsilon = 1e-11, newton = list(conv.tol = 1e-10))
  fit <- gam(formula, family = family, data = d, method = "REML", control = control)
  found <- predict(fit, new, se.fit = TRUE)
  scale <- if (is.null(fit$family$getTheta)) sqrt(fit$sig2) else fit$family$getTheta(TRUE)
  table <- summary(fit)$s.table
  list(
    fit = found$fit, se = found$se.fit, scale = scale, edf = unname(table[, 1]),
    rank = unname(table[, 2]), statistic = unname(table[, 3]), p = unname(table[, 4])
  )
}

fits <- list(
  additive = describe(y ~ s(x, bs = "cr") + s(z, bs = "cr", k = 6) + g),
  by_factor = describe(y ~ g + s(x, by = g, bs = "cr")),
  by_number = describe(y ~ s(x, bs = "cr") + s(x, by = w, bs = "cr")),
  tensor = describe(y ~ te(x, z, k = c(6, 4))),
  cnorm = describe(ends ~ s(x, bs = "cr") + s(z, bs = "cr", k = 6) + g, cnorm()),
  gaulss = describe(
    list(y ~ s(x, bs = "cr") + s(z, bs = "cr") + w + g, ~ s(x, bs = "cr")), gaulss(b = 0)
  )
)

# Random effects: 24 subjects, crossed with 8 sites. u is a covariate of the subject.
d$id <- factor(rep(1:24, each = 10))
d$site <- factor(sample(8, n, TRUE))
d$u <- round(runif(24), 3)[d$id]
d$v <- round(sin(6 * d$x) + sin(4 * d$u) + rnorm(24, sd = 0.6)[d$id] + rnorm(8, sd = 0.4)[d$site] +
  rnorm(24, sd = 0.3)[d$id] * d$w + rnorm(n, sd = 0.5), 3)
rows <- cbind(rows, id = as.integer(d$id), site = as.integer(d$site), d[c("u", "v")])
new <- cbind(new, u = c(0.1, 0.3, 0.5, 0.7, 0.9, 1.2), id = 1, site = 1)

with_effects <- function(formula) {
  control <- gam.control(epsilon = 1e-11, newton = list(conv.tol = 1e-9))
  fit <- gam(formula, data = d, method = "REML", control = control)
  is_random <- sapply(fit$smooth, inherits, "random.effect")
  found <- predict(fit, new, se.fit = TRUE, exclude = sapply(fit$smooth[is_random], `[[`, "label"))
  sizes <- sapply(fit$smooth[is_random], `[[`, "S.scale")
  list(
    fit = found$fit, se = found$se.fit, scale = sqrt(fit$sig2),
    sd = unname(sqrt(fit$sig2 * sizes / fit$sp[is_random])),
    edf = unname(summary(fit)$s.table[!is_random, 1])
  )
}

mixed <- list(
  intercept = with_effects(v ~ s(x, bs = "cr") + s(u, bs = "cr", k = 6) + s(id, bs = "re")),
  slope = with_effects(v ~ s(x, bs = "cr") + w + s(id, bs = "re") + s(id, w, bs = "re")),
  crossed = with_effects(v ~ s(x, bs = "cr") + s(site, bs = "re") + s(id, bs = "re"))
)
# Brackets four times as wide as the scale.
d$wide <- cbind(floor(d$y / 3) * 3, floor(d$y / 3) * 3 + 3)
fits$coarse <- describe(wide ~ s(x, bs = "cr") + s(z, bs = "cr") + s(w, bs = "cr"), cnorm())
fits <- c(fits, mixed)
found <- list(version = as.character(packageVersion("mgcv")), rows = rows, new = new, fits = fits)
jsonlite::write_json(found, "mgcv.json", digits = I(9), dataframe = "columns", auto_unbox = TRUE)
