# Fits by pscl and glmmTMB with further parts, or with a shape. Writes joint.json. Run it from this folder.
suppressMessages({library(pscl); library(glmmTMB); library(jsonlite)})

rows <- function(table) eval(parse(text = table))
record <- function(table, formula, options, fit, estimates, errors, shapes = list()) list(
  table = table, formula = formula, options = options, loglik = as.numeric(logLik(fit)), df = attr(logLik(fit), "df"),
  estimate = unname(estimates), std_error = unname(errors), shapes = shapes, fitted = unname(head(fitted(fit), 5))
)

# pscl's hurdle models the chance of a count above zero, so its signs are the opposite of ours.
by_pscl <- function(table, formula, zero, kind, family) {
  both <- as.formula(paste(formula, "|", sub("~", "", zero)))
  dist <- if (family == "poisson") "poisson" else "negbin"
  fit <- if (kind == "hurdle") hurdle(both, rows(table), dist = dist, reltol = 1e-15)
         else zeroinfl(both, rows(table), dist = dist, reltol = 1e-15)
  sign <- ifelse(kind == "hurdle" & startsWith(names(coef(fit)), "zero"), -1, 1)
  found <- record(table, formula, setNames(list(family, zero), c("family", kind)), fit, sign * coef(fit),
                  sqrt(diag(vcov(fit))), if (dist == "negbin") list(theta = unname(fit$theta)) else list())
  c(found, list(sandwich = unname(sqrt(diag(sandwich::sandwich(fit))))))
}

# `factor` takes glmmTMB 1.1.5's dispersion coefficients to the log of ours.
FAMILIES <- list(
  gaussian = list(gaussian(), 1), gamma = list(Gamma("log"), -1), negative_binomial = list(nbinom2(), -1),
  beta = list(beta_family(), -1), tweedie = list(tweedie(), 1), student_t = list(t_family(), 2)
)
by_tmb <- function(table, formula, family, dispersion = NULL, hurdle = NULL) {
  chosen <- if (is.null(hurdle)) FAMILIES[[family]][[1]] else ziGamma("log")
  fit <- glmmTMB(as.formula(formula), rows(table), chosen, dispformula = as.formula(c(dispersion, "~1")[1]),
                 ziformula = as.formula(c(hurdle, "~0")[1]))
  # nlminb stops a little short, so Newton's method finishes.
  at <- fit$fit$par
  for (step in 1:3) at <- at - drop(solve(information <- numDeriv::jacobian(fit$obj$gr, at), drop(fit$obj$gr(at))))
  shown <- names(at) %in% c("beta", "betazi", if (!is.null(dispersion)) "betad")
  factor <- ifelse(names(at) == "betad", FAMILIES[[family]][[2]], 1)
  extra <- at[[length(at)]]
  shapes <- switch(family, tweedie = list(power = 1 + plogis(extra)), student_t = list(nu = exp(extra)),
                   beta = if (is.null(dispersion)) list(precision = exp(extra)) else list(), list())
  options <- Filter(Negate(is.null), list(family = family, dispersion = dispersion, hurdle = hurdle))
  record(table, formula, options, fit, (factor * at)[shown], (abs(factor) * sqrt(diag(solve(information))))[shown], shapes)
}

counts <- list(
  c("pscl::bioChemists", "art ~ kid5 + phd + ment", "~ ment"),
  c("MASS::quine", "Days ~ Eth + Sex + Age + Lrn", "~ Eth"),
  c("MASS::epil", "y ~ lbase + lage + V4 + offset(log(period))", "~ lbase")
)
cases <- list()
for (one in counts) for (kind in c("zero_inflation", "hurdle")) for (family in c("poisson", "negative_binomial"))
  cases <- c(cases, list(by_pscl(one[1], one[2], one[3], kind, family)))
cases <- c(cases, list(
  by_tmb("MASS::Boston", "zn ~ rm + nox + dis", "tweedie"),
  by_tmb("MASS::Insurance", "I(Claims / Holders) ~ factor(District)", "tweedie"),
  by_tmb("MASS::quine", "Days ~ Eth + Sex + Age + Lrn", "tweedie"),
  by_tmb("MASS::quine", "Days ~ Eth + Sex + Age + Lrn", "tweedie", "~ Eth"),
  by_tmb("MASS::Boston", "I(lstat / 100) ~ rm + nox + age", "beta"),
  by_tmb("datasets::swiss", "I(Agriculture / 100) ~ Education + Catholic", "beta"),
  by_tmb("datasets::attitude", "I(rating / 100) ~ complaints + learning", "beta"),
  by_tmb("MASS::Boston", "I(lstat / 100) ~ rm + nox + age", "beta", "~ rm + nox"),
  by_tmb("MASS::Boston", "medv ~ rm + lstat + ptratio", "student_t"),
  by_tmb("MASS::hills", "time ~ dist + climb", "student_t"),
  by_tmb("MASS::cats", "Hwt ~ Bwt + Sex", "student_t"),
  by_tmb("MASS::Boston", "medv ~ rm + lstat + ptratio", "student_t", "~ rm + lstat"),
  by_tmb("datasets::cars", "dist ~ speed", "gaussian", "~ speed"),
  by_tmb("MASS::cats", "Hwt ~ Bwt + Sex", "gaussian", "~ Sex + offset(log(Bwt))"),
  by_tmb("MASS::Boston", "medv ~ rm + lstat", "gamma", "~ lstat + chas"),
  by_tmb("MASS::quine", "Days ~ Eth + Sex + Age + Lrn", "negative_binomial", "~ Eth + Age"),
  by_tmb("MASS::Boston", "zn ~ rm + dis", "gamma", "~ dis", "~ nox")
))
write_json(cases, "joint.json", auto_unbox = TRUE, digits = 10)
