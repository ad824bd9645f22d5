# Writes flexsurvcure.json: simulated rows with a cured share, and flexsurvcure's fits of them.
# Run from this folder: Rscript flexsurvcure.R
library(flexsurvcure)
library(jsonlite)

set.seed(7)
n <- 300
d <- data.frame(x = round(rnorm(n), 2), arm = rbinom(n, 1, 0.5), count = sample(3, n, TRUE))
y <- rweibull(n, 1.8, exp(1.3 + 0.3 * d$x - 0.2 * d$arm))
y[runif(n) < plogis(-1 + 0.9 * d$arm)] <- Inf
end <- round(runif(n, 4, 25), 1)
d$time <- signif(pmin(y, end), 4)
d$event <- as.integer(y < end)
d$entry <- signif(d$time * runif(n, 0, 0.3), 3)
exact <- runif(n) < 0.2
d$lo <- ifelse(d$event & !exact, floor(d$time), d$time)
d$hi <- ifelse(d$event, ifelse(exact, d$time, d$lo + 1), NA)
d$lo[d$lo == 0] <- NA

profile <- data.frame(x = 0.5, arm = 1)
record <- function(formula, dist, anc) {
  control <- list(reltol = 1e-16, maxit = 5000)
  fit <- flexsurvcure(formula, d, weights = count, dist = dist, anc = anc, control = control)
  list(
    llf = fit$loglik, cure = fit$res.t[c("theta", "arm"), "est"],
    cure_se = fit$res.t[c("theta", "arm"), "se"],
    survival = summary(fit, profile, t = c(2, 5, 30), ci = FALSE)[[1]]$est,
    hazard = summary(fit, profile, t = c(2, 5), type = "hazard", ci = FALSE)[[1]]$est
  )
}
families <- list(
  weibull = c("weibull", "scale"), lognormal = c("lnorm", "meanlog"),
  loglogistic = c("llogis", "scale"), gamma = c("gamma", "rate"),
  generalized_gamma = c("gengamma", "mu")
)
fits <- lapply(families, function(each) {
  anc <- setNames(list(~ x + arm), each[2])
  record(Surv(lo, hi, type = "interval2") ~ arm, each[1], anc)
})
version <- paste("flexsurvcure", packageVersion("flexsurvcure"), "on", R.version.string)
write_json(
  list(version = version, data = d, fits = fits), "flexsurvcure.json",
  digits = I(11), auto_unbox = TRUE, dataframe = "columns", na = "null"
)
