# Simulates a small panel and writes R's answers beside it. Run from this folder: Rscript freeze.R
library(MASS)
set.seed(1)
control <- glm.control(epsilon = 1e-13, maxit = 200)
before <- function(x) c(NA, head(x, -1))
model <- cases ~ temp + rain + rain_lag + incidence_lag + offset(log(pop))

one_unit <- function(name, level, k, blank = c()) {
  t <- 0:47
  d <- data.frame(facility = name, month = sprintf("%d-%02d", 2015 + t %/% 12, t %% 12 + 1))
  d$temp <- round(24 + 3 * cos(pi * (t + 2) / 6) + rnorm(48), 2)
  d$rain <- round(100 * (1.05 + cos(pi * t / 6)) * rgamma(48, 8, 8), 1)
  d$pop <- round(100 * level * 1.03^(t %/% 12))
  d$cases <- rnbinom(48, mu = level * exp(0.005 * (d$rain - 100) + 0.05 * (d$temp - 24)), size = k)
  d$cases[30] <- 6 * d$cases[30] + 7
  d$cases[blank] <- NA
  shown <- d

  d$incidence <- log((d$cases + 0.5) / d$pop)
  d$rain_lag <- before(d$rain)
  d$incidence_lag <- before(d$incidence)
  used <- which(complete.cases(d))
  fit <- glm.nb(model, d[used, ], control = control)
  information <- crossprod(model.matrix(fit) * sqrt(fit$weights))
  distance_without <- function(rows) {
    if (!any(rows %in% used)) return(NA)
    change <- coef(fit) - coef(glm.nb(model, d[setdiff(used, rows), ], control = control))
    drop(change %*% information %*% change) / fit$rank
  }
  shown[used, "fitted"] <- fitted(fit)
  shown[used, "hat"] <- hatvalues(fit)
  shown[used, "cooks_d_onestep"] <- cooks.distance(fit)
  shown[used, "cooks_d_classical"] <- cooks.distance(lm(incidence ~ temp + rain + rain_lag + incidence_lag, d))
  shown$cooks_d <- sapply(1:48, distance_without)
  shown$cooks_d_report <- sapply(1:48, function(row) distance_without(row + 0:1))
  table <- coef(summary(fit))
  list(rows = shown, coefficients = data.frame(
    facility = name, estimate = table[, 1], std_error = table[, 2], p_value = table[, 4], k = fit$theta
  ))
}

units <- list(
  one_unit("A", 4, 1.5), one_unit("B", 40, 6, blank = c(9, 20, 21)),
  one_unit("C", 400, 15), one_unit("D", 90, 2, blank = c(1, 48))
)
for (part in c("rows", "coefficients")) {
  write.csv(do.call(rbind, lapply(units, `[[`, part)), paste0(part, ".csv"), row.names = FALSE, na = "", quote = FALSE)
}
