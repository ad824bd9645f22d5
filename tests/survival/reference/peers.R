# Writes peers.json: simulated data, and what R's packages make of them. Run it in this folder.
suppressMessages({library(survival); library(icenReg); library(ordinal); library(flexsurv); library(survey)})
set.seed(1)
n <- 120
d <- data.frame(x = round(rnorm(n), 2), arm = rbinom(n, 1, 0.5), site = rep(1:3, n / 3), w = sample(1:3, n, TRUE))
time <- 10 * (rexp(n) / exp(0.5 * d$x + 0.6 * d$arm))^(1 / 1.5)
visits <- cbind(0, round(t(apply(matrix(runif(4 * n, 0.5, 6), n), 1, cumsum)), 2), Inf)
seen <- rowSums(visits < time)
d$lo <- visits[cbind(1:n, seen)]
d$hi <- visits[cbind(1:n, seen + 1)]
check <- round(runif(n, 1, 16), 2)
d$status_lo <- ifelse(time > check, check, 0)
d$status_hi <- ifelse(time > check, Inf, check)
d$mixed_lo <- ifelse(1:n %% 3 == 0, round(time, 4), d$lo)
d$mixed_hi <- ifelse(1:n %% 3 == 0, round(time, 4), d$hi)
stop <- runif(n, 4, 25)
d$time <- round(pmin(time, stop), 4)
d$event <- as.integer(time <= stop)
d$entry <- round(d$time * runif(n) * (1:n %% 2), 4)
edges <- c(0, 3, 6, 9, 13, Inf)
d$bracket <- findInterval(time, edges)
d$fixed_lo <- edges[d$bracket]
d$fixed_hi <- edges[d$bracket + 1]
d$psu <- rep(1:20, each = n / 20)

out <- list(data = d, versions = sapply(c("survival", "icenReg", "ordinal", "flexsurv", "survey"), function(p) format(packageVersion(p))))
for (kind in c("", "status_", "mixed_")) {
  rows <- transform(d, l = d[[paste0(kind, "lo")]], u = d[[paste0(kind, "hi")]])
  out[[paste0(kind, "ic_np")]] <- ic_np(rows[c("l", "u")])$llk
  for (model in c("ph", "po")) {
    fit <- ic_sp(cbind(l, u) ~ x + arm, rows, model = model)
    out[[paste0(kind, model)]] <- list(coef = unname(coef(fit)), llf = fit$llk)
  }
}
times <- c(2, 5, 8, 12)
for (late in c(FALSE, TRUE)) {
  y <- if (late) Surv(d$entry, d$time, d$event) else Surv(d$time, d$event)
  curve <- survfit(y ~ arm, d, conf.type = "log-log")
  at <- summary(curve, times)
  cox <- coxph(y ~ x + arm + strata(site), d)
  out[[if (late) "late" else "plain"]] <- list(
    survival = cbind(at$surv, at$std.err, at$lower, at$upper),
    median = with(quantile(curve, 0.43), cbind(quantile, lower, upper)),
    rmean = summary(curve, rmean = 12)$table[, c("rmean", "se(rmean)")],
    cox = cbind(coef(cox), sqrt(diag(vcov(cox)))),
    score = coxph(y ~ arm, d)$score
  )
}
out$survdiff <- c(
  survdiff(Surv(time, event) ~ arm, d)$chisq,
  survdiff(Surv(time, event) ~ arm, d, rho = 1)$chisq,
  survdiff(Surv(time, event) ~ arm + strata(site), d)$chisq
)
for (link in c("probit", "logit", "cloglog")) {
  fit <- clm(ordered(bracket) ~ x + arm, data = d, weights = w, link = link, control = list(gradTol = 1e-10))
  out[[link]] <- list(coef = unname(coef(summary(fit))[c("x", "arm"), 1:2]), llf = fit$logLik)
}
design <- svydesign(~psu, weights = ~w, data = d)
shares <- svyby(~ I(1 * (bracket <= 2)), ~arm, design, svymean)
out$svyby <- cbind(coef(shares), SE(shares))
fit <- svyolr(ordered(bracket) ~ x + arm, design, method = "probit", control = list(reltol = 1e-15))
out$svyolr <- cbind(coef(fit), SE(fit))[1:2, ]
for (scale in c("hazard", "odds", "normal")) {
  rows <- transform(d, l = ifelse(mixed_lo == 0, NA, mixed_lo), u = ifelse(mixed_hi == Inf, NA, mixed_hi))
  fit <- flexsurvspline(Surv(l, u, type = "interval2") ~ x + arm, data = rows, knots = log(c(4, 8)),
                        bknots = log(range(rows$l, rows$u, na.rm = TRUE)), scale = scale, control = list(reltol = 1e-15, maxit = 5000, ndeps = rep(1e-6, 6)))
  profile <- data.frame(x = 0.5, arm = 1)
  value <- function(...) summary(fit, profile, ci = FALSE, ...)[[1]]$est
  out[[scale]] <- list(coef = unname(fit$res[c("x", "arm"), c("est", "se")]), llf = fit$loglik,
                       survival = value(t = times), hazard = value(t = times, type = "hazard"),
                       median = value(type = "median"), rmst = value(t = 12, type = "rmst"))
}
writeLines(jsonlite::toJSON(out, digits = 12, auto_unbox = TRUE, dataframe = "columns", na = "null"), "peers.json")
