# Freezes R's answers for the tests beside this folder. Run it from here: Rscript freeze.R
library(MASS)
library(splines)
library(jsonlite)

# Simulated, and rounded so that the file holds exactly the numbers that R fitted.
set.seed(1)
n <- 40
d <- data.frame(
  x = round(rnorm(n), 2), z = round(runif(n, 1, 5), 2), g = sample(c("a", "b", "c"), n, TRUE),
  h = rep(c("u", "v"), n / 2), m = sample(c(4, 6, 8), n, TRUE), w = round(runif(n, 0.5, 3), 1),
  o = round(rnorm(n, 0, 0.2), 2), pop = sample(20:200, n), tries = sample(5:30, n, TRUE),
  tied = c(rep(0, 16), round(rexp(n - 16), 2))
)
d$x[7] <- 3.5
d$y <- round(1 + d$x + d$z / 2 + rnorm(n), 2)
d$size <- round(rgamma(n, 6, 6 / exp(1 + 0.2 * d$x + 0.1 * d$z)), 2)
d$count <- rnbinom(n, size = 3, mu = d$pop * exp(-2 + 0.2 * d$x + 0.1 * d$z))
d$wins <- rbinom(n, d$tries, plogis(-1 + 0.4 * d$x + 0.1 * d$z))
d$won <- rbinom(n, 1, plogis(0.5 * d$x))
d$share <- d$wins / d$tries
d$gappy <- replace(d$y, c(3, 7, 22), NA)
write.csv(d[names(d) != "share"], "data.csv", row.names = FALSE, quote = FALSE, na = "")

tight <- glm.control(epsilon = 1e-15, maxit = 1000)

# R stops on the deviance, and keeps the weights of the step before last; restarts bring both to rest.
settle <- function(formula, family, weights, offset, start = NULL) {
  for (restart in 1:30) {
    fit <- suppressWarnings(do.call(glm, list(
      formula, family, d, weights = weights, offset = offset, start = start, control = tight
    )))
    start <- coef(fit)
  }
  fit
}

# Up to version 4.5, R builds a GLM's dfbeta from deviance residuals. The one-step values are those of the
# final weighted least-squares step, so they are taken from lm() on the working response.
one_step <- function(fit, free) {
  working <- fit$linear.predictors - (if (is.null(fit$offset)) 0 else fit$offset) + fit$residuals
  step <- lm(working ~ 0 + model.matrix(fit), weights = fit$weights)
  sigma <- if (free) lm.influence(step)$sigma else 1
  dispersion <- if (free) summary(fit)$dispersion else 1
  table <- coef(summary.glm(fit, dispersion = if (free) NULL else 1))
  list(
    estimate = table[, 1], std_error = table[, 2], p_value = table[, 4],
    hat = hatvalues(fit),
    cooks_d = cooks.distance(fit, dispersion = dispersion),
    std_resid = residuals(fit, "pearson") / sqrt(dispersion * (1 - hatvalues(fit))),
    student_resid = sign(residuals(fit, "pearson")) * abs(rstudent(step)) * lm.influence(step)$sigma / sigma,
    dfbeta = dfbeta(step),
    dfbetas = dfbetas(step) * lm.influence(step)$sigma / sigma,
    dffits = dffits(step) * lm.influence(step)$sigma / sigma,
    covratio = if (free) covratio(step) else 1 / (1 - hatvalues(fit))
  )
}

case <- function(formula, family, link = NULL, weights = NULL, offset = NULL, exposure = NULL,
                 trials = NULL, k = NULL) {
  options <- Filter(Negate(is.null), list(
    family = family, link = link, weights = weights, offset = offset, exposure = exposure, trials = trials, k = k
  ))
  model <- as.formula(formula)
  prior <- if (is.null(weights)) rep(1, n) else d[[weights]]
  shift <- (if (is.null(offset)) rep(0, n) else d[[offset]]) + (if (is.null(exposure)) 0 else log(d[[exposure]]))
  if (!is.null(trials)) {
    model <- update(model, share ~ .)
    prior <- prior * d[[trials]]
  }
  linked <- function(make, ...) do.call(make, c(list(...), if (!is.null(link)) list(link = link)))
  if (family == "negbin") {
    theta <- if (is.null(k)) 1 else k
    for (round in if (is.null(k)) 1:40 else 1) {
      fit <- settle(model, linked(negative.binomial, theta), prior, shift)
      if (is.null(k)) theta <- c(theta.ml(fit$y, fitted(fit), sum(prior), prior, limit = 200, eps = 1e-12))
    }
  } else {
    fit <- settle(model, linked(if (family == "gamma") "Gamma" else family), prior, shift)
  }
  answers <- one_step(fit, !family %in% c("poisson", "binomial", "negbin"))
  list(formula = formula, options = options, k = if (family == "negbin") theta, answers = lapply(answers, unname))
}

fits <- list(
  case("y ~ x + g", "gaussian"),
  case("y ~ x + z", "gaussian", weights = "w", offset = "o"),
  case("size ~ x + z", "gaussian", "log", weights = "w"),
  case("size ~ x + z", "gaussian", "inverse"),
  case("count ~ x + g", "poisson", exposure = "pop"),
  case("count ~ x + offset(log(pop))", "poisson", weights = "w", offset = "o"),
  case("count ~ x + z", "poisson", "sqrt"),
  case("count ~ x + z", "poisson", "identity"),
  case("count ~ x + z", "quasipoisson", weights = "w", exposure = "pop"),
  case("count ~ x + g", "negbin", exposure = "pop"),
  case("count ~ x + z", "negbin", weights = "w", offset = "o"),
  case("count ~ x + z", "negbin", exposure = "pop", k = 2),
  case("count ~ x + z", "negbin", "sqrt"),
  case("won ~ x + z", "binomial"),
  case("won ~ x + z", "binomial", "probit", offset = "o"),
  case("wins ~ x + z", "binomial", trials = "tries"),
  case("wins ~ x + z", "binomial", "cloglog", trials = "tries", weights = "w"),
  case("cbind(wins, tries - wins) ~ x + g", "binomial", "probit"),
  case("wins ~ x + z", "quasibinomial", trials = "tries", offset = "o"),
  case("size ~ x + z", "gamma"),
  case("size ~ x + g", "gamma", "log", weights = "w", offset = "o"),
  case("size ~ x + z", "gamma", "identity")
)

formulas <- c(
  "y ~ 1", "y ~ 0 + x", "y ~ -1 + g + h", "y ~ x + g - 1", "y ~ g * h", "y ~ g:h", "y ~ 0 + g:h", "y ~ x:g",
  "y ~ g / x", "y ~ g + x %in% g", "y ~ x * g * h - x:g:h", "y ~ (x + z + g)^2", "y ~ g + g:h", "y ~ 0 + x + x:g",
  "y ~ factor(m) + log(z)", "y ~ relevel(factor(m), ref = '6')", "y ~ factor(g, levels = c('c', 'a', 'b'))",
  "y ~ I(-x^2) + I(z^-1) + I(2^-x^2)", "y ~ I(x > 0 & z < 3 | !m == 4)", "y ~ I(x > 0):z",
  "y ~ I(g == 'a') + I(m %in% c(4, 6))", "y ~ ifelse(x > 0, log(abs(x)), 0) + pmax(z, 2) + log(z, 2)",
  "y ~ I(pop %% 12) + I(pop %/% 12) + sin(2 * pi * z / 12)", "y ~ cut(z, c(0, 2, 3.5, Inf))",
  "y ~ scale(z) + scale(x, scale = FALSE) + scale(w, center = FALSE)",
  "y ~ I((z - mean(z)) / sd(z)) + I(x - median(x)) + I(w / max(w) - min(w))",
  "y ~ poly(z, 4)", "y ~ poly(z, 2, raw = TRUE)", "y ~ g * poly(log(z), 2)",
  "y ~ bs(z)", "y ~ bs(z, df = 6)", "y ~ bs(z, knots = c(2, 3), degree = 2)", "y ~ 0 + bs(z, 5, intercept = TRUE)",
  "y ~ bs(z, df = 5, Boundary.knots = c(1.5, 4.5))", "y ~ bs(tied, df = 6)",
  "y ~ ns(z)", "y ~ ns(z, 4)", "y ~ ns(z, knots = 2.5)", "y ~ 0 + ns(z, df = 4, intercept = TRUE)",
  "y ~ ns(z, df = 3, Boundary.knots = c(1.5, 4.5))", "y ~ ns(tied, 4)", "gappy ~ ns(x, 3)"
)
matrices <- lapply(setNames(nm = formulas), function(formula) {
  unname(unclass(suppressWarnings(model.matrix(as.formula(formula), d)))[, , drop = FALSE])
})

line_each <- function(items) vapply(items, toJSON, "", digits = I(10), auto_unbox = TRUE, null = "null")
writeLines(c("[", paste(line_each(fits), collapse = ",\n"), "]"), "fits.json")
writeLines(c("{", paste0('"', formulas, '": ', line_each(matrices), collapse = ",\n"), "}"), "matrices.json")
