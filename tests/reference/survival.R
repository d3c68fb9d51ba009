# Writes survival.json: Rscript tests/reference/survival.R > tests/reference/survival.json
suppressMessages({library(survival); library(jsonlite); library(riskRegression); library(glmnet)})
tight <- coxph.control(eps = 1e-13, toler.chol = 1e-14, iter.max = 100)
sets <- list(lung = lung, veteran = veteran, heart = heart, cgd = cgd, retinopathy = retinopathy, pbc = pbc,
             rotterdam = rotterdam, gbsg = gbsg, bladder2 = bladder2, ovarian = ovarian,
             kidney = kidney, mgus2 = mgus2)
# The tests read the same rows from Rdatasets, where a factor is text and so has its levels in alphabetical order.
prepared <- function(name) {
  d <- sets[[name]]
  d[] <- lapply(d, function(x) if (is.factor(x)) factor(as.character(x), sort(levels(x), method = "radix")) else x)
  d$w <- 0.5 + seq_len(nrow(d)) %% 7 / 4
  d
}
curves <- function(m, d, rows, times) lapply(rows, function(i) {
  s <- summary(survfit(m, newdata = d[i, ]), times = times, extend = TRUE)
  list(estimate = s$surv, std_error = s$std.err, lower = s$lower, upper = s$upper)
})
cox <- function(name, formula, times, groups = NULL, weighted = FALSE, robust = !is.null(groups) || weighted) {
  d <- prepared(name)
  call <- bquote(coxph(.(as.formula(formula)), d, control = tight, robust = .(robust), model = TRUE, x = TRUE))
  if (!is.null(groups)) call$cluster <- as.name(groups)
  if (weighted) call$weights <- quote(w)
  m <- eval(call)
  rows <- setdiff(seq_len(nrow(d)), m$na.action)[c(1, 9, 20)]
  new <- d[setdiff(names(d), c(groups, "w"))]
  z <- cox.zph(m)$table
  list(data = name, formula = formula, family = "cox", groups = groups, weighted = weighted, robust = robust,
       estimate = I(unname(coef(m))), std_error = I(unname(sqrt(diag(vcov(m))))), loglik = m$loglik[2], aic = AIC(m), bic = BIC(m),
       concordance = unname(m$concordance["concordance"]), zph = unname(z[, "chisq"]), zph_df = unname(z[, "df"]),
       martingale = unname(head(resid(m), 5)), rows = rows - 1, times = times, curves = curves(m, new, rows, times))
}
aft <- function(name, formula, family, times, groups = NULL, weighted = FALSE) {
  d <- prepared(name)
  robust <- !is.null(groups) || weighted
  call <- bquote(survreg(.(as.formula(formula)), d, dist = .(family), robust = .(robust), control = list(rel.tolerance = 1e-14, maxiter = 200)))
  if (!is.null(groups)) call$cluster <- as.name(groups)
  if (weighted) call$weights <- quote(w)
  m <- eval(call)
  # Release 3.5 leaves the weights out of survreg's robust variance, though not out of coxph's.
  if (weighted) m$var <- crossprod(resid(m, "dfbeta") * d$w)
  row <- setdiff(seq_len(nrow(d)), m$na.action)[1]
  scale <- if (length(m$scale) > 1) m$scale[d$sex[row]] else m$scale
  outlasts <- function(t) 1 - psurvreg(t, m$linear.predictors[1], scale, family)
  list(data = name, formula = formula, family = family, groups = groups, weighted = weighted, robust = robust,
       estimate = unname(c(coef(m), if (family != "exponential") log(m$scale))), std_error = unname(sqrt(diag(vcov(m)))),
       loglik = m$loglik[2], aic = AIC(m), row = row - 1, times = times, survival = unname(outlasts(times)),
       mean = integrate(outlasts, 0, max(times), rel.tol = 1e-11)$value)
}
km <- function(name, formula, times, test = formula) {
  d <- prepared(name)
  m <- survfit(as.formula(formula), d)
  s <- summary(m, times = times)
  t <- summary(m, rmean = max(times))$table
  list(data = name, formula = test, times = times, estimate = s$surv, std_error = s$std.err, lower = s$lower, upper = s$upper,
       median = unname(t[, "median"]), median_lower = unname(t[, "0.95LCL"]), median_upper = unname(t[, "0.95UCL"]),
       mean = unname(t[, "rmean"]), at_risk = if (m$type == "right") s$n.risk,
       log_rank = if (m$type == "right") survdiff(as.formula(test), d)$chisq)
}
# A fit to the odd rows, scored on the even ones. No time of the grid is a whole day.
scores <- function(name, formula, horizon) {
  d <- prepared(name)
  train <- d[c(TRUE, FALSE), ]; test <- d[c(FALSE, TRUE), ]
  m <- coxph(as.formula(formula), train, x = TRUE, control = tight)
  times <- 1:50 / 50 * horizon
  chances <- t(1 - summary(survfit(m, newdata = test), times = times)$surv)
  brier <- Score(list(cox = chances), update(as.formula(formula), . ~ 1), test, times = times, metrics = "brier",
                 null.model = FALSE, se.fit = FALSE)$Brier$score$Brier
  list(data = name, formula = formula, horizon = horizon, brier = brier, concordance = concordance(m, newdata = test)$concordance)
}
# glmnet has Breslow's ties, so those are broken first. coxph's ridge divides variances by n - 1.
columns <- c("age", "meno", "size", "grade", "nodes", "pgr", "er", "hormon")
untied <- with(gbsg, Surv(rfstime + seq_along(rfstime) / 1000, status))
net <- function(alpha) as.numeric(coef(glmnet(as.matrix(gbsg[columns]), untied, "cox", alpha = alpha, lambda = c(0.1, 0.05, 0.02), thresh = 1e-20))[, 3])
ridged <- coxph(Surv(rfstime, status) ~ ridge(age, size, grade, nodes, pgr, theta = 50 * 685 / 686) + strata(meno), gbsg, control = tight)
searched <- step(coxph(reformulate(columns, "Surv(rfstime, status)"), gbsg), trace = 0)
days <- c(90, 365, 700)
cat(toJSON(list(
  cox = list(
    cox("lung", "Surv(time, status) ~ age + sex + ph.ecog", days),
    cox("lung", "Surv(time, status) ~ age + wt.loss + strata(sex)", days),
    cox("lung", "Surv(time, status) ~ age * sex + offset(log(ph.karno))", days),
    cox("lung", "Surv(time, status) ~ age + sex", days, weighted = TRUE),
    cox("lung", "Surv(time, status) ~ age + sex", days, weighted = TRUE, robust = FALSE),
    cox("veteran", "Surv(time, status) ~ trt + celltype + karno + age", c(30, 100, 300)),
    cox("veteran", "Surv(time, status) ~ karno + age + strata(celltype, trt)", c(30, 60, 90)),
    cox("pbc", "Surv(time, status == 2) ~ age + edema + log(bili) + log(protime) + log(albumin)", 4 * days),
    cox("rotterdam", "Surv(dtime, death) ~ age + size + grade + nodes + pgr + hormon", 5 * days),
    cox("gbsg", "Surv(rfstime, status) ~ age + I(age^2) + hormon + sqrt(nodes)", 2 * days),
    cox("ovarian", "Surv(futime, fustat) ~ age", days),
    cox("heart", "Surv(start, stop, event) ~ age + year + surgery + transplant", days),
    cox("mgus2", "Surv(age * 12, age * 12 + futime, death) ~ sex + hgb", c(700, 850, 1000)),
    cox("cgd", "Surv(tstart, tstop, status) ~ treat + age + strata(hos.cat)", c(100, 200, 300), "id"),
    cox("bladder2", "Surv(start, stop, event) ~ rx + number + size", c(5, 15, 30), "id", TRUE),
    cox("retinopathy", "Surv(futime, status) ~ trt * type + risk", c(10, 30, 50), "id")
  ),
  parametric = list(
    aft("lung", "Surv(time, status) ~ age + sex + ph.ecog", "weibull", days),
    aft("lung", "Surv(time, status) ~ age + strata(sex)", "weibull", days),
    aft("lung", "Surv(time, status) ~ age + sex", "lognormal", days, weighted = TRUE),
    aft("veteran", "Surv(time, status) ~ celltype + karno", "loglogistic", c(30, 100, 300)),
    aft("gbsg", "Surv(rfstime, status) ~ hormon + sqrt(nodes) + offset(log(age))", "lognormal", 2 * days),
    aft("ovarian", "Surv(futime, fustat) ~ age + rx", "exponential", days),
    aft("kidney", "Surv(time, status) ~ age + sex", "weibull", c(30, 100, 300), "id")
  ),
  scores = list(
    scores("gbsg", "Surv(rfstime, status) ~ age + nodes + pgr + hormon", 1826.01),
    scores("rotterdam", "Surv(dtime, death) ~ age + size + nodes", 3652.01)
  ),
  lasso = net(1), elastic_net = net(0.5), stepwise = list(terms = attr(terms(searched), "term.labels"), aic = AIC(searched)),
  ridge = list(estimate = unname(coef(ridged)), std_error = unname(sqrt(diag(ridged$var))), edf = sum(ridged$df)),
  kaplan_meier = list(
    km("lung", "Surv(time, status) ~ sex", days),
    km("veteran", "Surv(time, status) ~ celltype", c(30, 100, 150), "Surv(time, status) ~ celltype + strata(trt)"),
    km("gbsg", "Surv(rfstime, status) ~ hormon + meno", 2 * days),
    km("heart", "Surv(start, stop, event) ~ surgery", days)
  )
), digits = 12, auto_unbox = TRUE, null = "null", na = "null"))
