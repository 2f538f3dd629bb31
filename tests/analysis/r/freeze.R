# Freezes R's answers for the tests beside this folder. Run it from here: Rscript freeze.R
#
# It also writes two classic tables: four columns of mtcars (Henderson and Velleman 1981, from R's datasets)
# and hbk (Hawkins, Bradu and Kass 1984, from robustbase). data.csv is simulated.
suppressMessages({library(MASS); library(car); library(robustbase); library(sandwich); library(jsonlite)})

write.csv(mtcars[c("mpg", "cyl", "hp", "am")], "mtcars.csv", row.names = FALSE, quote = FALSE)
write.csv(hbk, "hbk.csv", row.names = FALSE, quote = FALSE)

set.seed(2)
n <- 60
d <- data.frame(x = round(rnorm(n, 3), 2), g = sample(c("a", "b", "c"), n, TRUE), site = sample(12, n, TRUE),
                w = round(runif(n, 0.5, 3), 1), pop = sample(20:200, n), tries = sample(5:30, n, TRUE))
d$z <- round(d$x + rnorm(n, 0, 0.6) + (d$g == "b"), 2)
d$y <- round(exp(1 + 0.2 * d$x + 0.1 * d$z + rt(n, 3) / 8), 2)
d$count <- rnbinom(n, size = 5, mu = d$pop * exp(-3 + 0.2 * d$x + 0.1 * d$z))
d$wins <- rbinom(n, d$tries, plogis(-2 + 0.4 * d$x + 0.1 * d$z))
d$won <- rbinom(n, 1, plogis(d$x - 3))
d$count[5] <- 150
write.csv(d, "data.csv", row.names = FALSE, quote = FALSE)

tight <- glm.control(epsilon = 1e-15, maxit = 1000)
# R keeps the weights of the step before last; restarts bring them to rest.
settle <- function(formula, family) {
  start <- NULL
  for (restart in 1:20) {
    fit <- suppressWarnings(glm(formula, family, d, start = start, control = tight))
    start <- coef(fit)
  }
  fit
}
k <- suppressWarnings(glm.nb(count ~ x + z + g + offset(log(pop)), d, control = tight))$theta
fits <- list(
  gaussian = lm(y ~ x + z + g, d),
  weighted = lm(y ~ x + z + g, d, weights = w),
  crossed = lm(y ~ x * g + poly(z, 2), d),
  no_intercept = lm(y ~ 0 + x + z + w, d),
  poisson = settle(count ~ x + z + g + offset(log(pop)), poisson()),
  quasipoisson = settle(count ~ x + z + g + offset(log(pop)), quasipoisson()),
  negbin = settle(count ~ x + z + g + offset(log(pop)), negative.binomial(k)),
  binomial = settle(cbind(wins, tries - wins) ~ x + z + g, binomial()),
  probit = settle(won ~ x + z + g, binomial("probit")),
  gamma = settle(y ~ x + z + g, Gamma())
)
centred <- transform(d, x = x - mean(x), z = z - mean(z))
estimates <- function(fit) list(estimate = unname(coef(fit)), std_error = unname(summary(fit)$coefficients[, 2]))
huber <- function(fit) c(estimates(fit), list(scale = fit$s, weights = unname(fit$w)))
bounded <- function(formula, family) {
  control <- glmrobMqle.control(acc = 1e-13, maxit = 1000)
  fit <- glmrob(formula, family, d, method = "Mqle", weights.on.x = "hat", control = control)
  c(estimates(fit), list(weights = unname(fit$w.r)))
}
power <- function(fit) with(boxcox(fit, lambda = seq(-2, 2, 0.0005), plotit = FALSE), x[which.max(y)])
test <- outlierTest(fits$weighted, cutoff = Inf, n.max = Inf, order = FALSE)

answers <- list(
  vif = lapply(fits, function(fit) unname(as.matrix(suppressWarnings(suppressMessages(vif(fit))))[, 1])),
  vif_centred = unname(suppressMessages(vif(lm(y ~ x * z + I(x^2) + I(x^3), centred)))),
  hc1 = lapply(fits, function(fit) sqrt(vcovHC(fit, "HC1")["x", "x"])),
  clustered = lapply(fits, function(fit) sqrt(vcovCL(fit, d$site, "HC1")["x", "x"])),
  robust = list(
    gaussian = huber(rlm(y ~ x + z + g, d, acc = 1e-13, maxit = 1000)),
    weighted = huber(rlm(y ~ x + z + g, d, weights = w, acc = 1e-13, maxit = 1000)),
    poisson = bounded(count ~ x + z + g + offset(log(pop)), poisson()),
    binomial = bounded(cbind(wins, tries - wins) ~ x + z + g, binomial()),
    probit = bounded(won ~ x + z + g, binomial("probit"))
  ),
  power = power(fits$gaussian),
  outlier_p = unname(test$p)
)
write_json(answers, "answers.json", digits = 12, auto_unbox = TRUE)
