# Median regression on the stacked ends. Called by make_reference.py, with a CSV file whose last
# three columns are lower, upper and weight.
suppressMessages(library(quantreg))
data <- as.matrix(read.csv(commandArgs(TRUE)[1], header = FALSE))
p <- ncol(data) - 3
x <- cbind(1, data[, 1:p])
# An open end is a point so far away that it only pulls the fit with a constant force.
ends <- pmin(pmax(c(data[, p + 1], data[, p + 2]), -1e7), 1e7)
fit <- suppressWarnings(rq.wfit(rbind(x, x), ends, 0.5, rep(data[, p + 3], 2), method = "br"))
cat(as.character(packageVersion("quantreg")), sprintf("%.17g", fit$coefficients))
