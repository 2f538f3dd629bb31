# Simulates data.csv, and freezes ivreg's and fixest's answers for it: Rscript freeze.R
library(ivreg); library(fixest); library(sandwich)
set.seed(2)
n <- 80
d <- data.frame(x = rnorm(n), z1 = rnorm(n), z2 = rnorm(n), z3 = rnorm(n), w = runif(n, 0.5, 2),
                firm = sample(1:10, n, TRUE), year = sample(1:4, n, TRUE))
u <- rnorm(n)
d$a <- d$z1 + d$z2 + u + rnorm(n)
d$b <- d$z3 - d$z1 + u + rnorm(n)
d$y <- d$x + d$a - d$b + d$firm / 5 + u
d <- round(d, 3)
write.csv(d, "data.csv", row.names = FALSE)

plain <- ivreg(y ~ x | a + b | z1 + z2 + z3, data = d)
panel <- feols(y ~ x | firm + year | a + b ~ z1 + z2 + z3, d, weights = ~w, fixef.tol = 1e-11)
partial <- function(columns) resid(lm(as.matrix(d[columns]) ~ d$x))
least <- min(cancor(partial(c("a", "b")), partial(c("z1", "z2", "z3")))$cor)^2
cragg_donald <- least / (1 - least) * (n - 5) / 3
wald <- function(fit, v) unname(sapply(fitstat(summary(fit, vcov = v), ~ivwald), function(it) it$stat))
unabsorbed <- feols(y ~ x | a + b ~ z1 + z2 + z3, d)
errors <- function(v) sqrt(diag(v))
jsonlite::write_json(list(
  coef = coef(plain), se = errors(vcov(plain)), hat = hatvalues(plain), dfbeta = dfbeta(plain),
  student = rstudent(plain), hc3 = errors(vcovHC(plain, type = "HC3")),
  clustered = errors(vcovCL(plain, ~firm, type = "HC1")), f = cragg_donald,
  wald = list(hc1 = wald(unabsorbed, "hetero"), clustered = wald(unabsorbed, ~firm), panel = wald(panel, ~firm)),
  panel = list(coef = coef(panel), se = se(panel, "iid"), clustered = se(panel, cluster = ~firm))
), "answers.json", digits = I(10), auto_unbox = TRUE)
