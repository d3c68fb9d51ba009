# Writes expert.json: nonlinear fits, and the models that statsmodels' estimators are held to. Run it in this folder.
library(MASS)
tight <- nls.control(tol = 1e-7, maxiter = 500, nDcentral = TRUE)
curve <- function(fit) list(
  estimate = unname(coef(fit)), std_error = unname(sqrt(diag(vcov(fit)))), sigma = sigma(fit),
  aic = AIC(fit), bic = BIC(fit),
  profile = unname(suppressMessages(confint(profile(fit, delta.t = 0.2)))))
treated <- subset(Puromycin, state == "treated")
plain <- nls(rate ~ Vm * conc / (K + conc), treated, list(Vm = 200, K = 0.1), tight)
by_state <- nls(rate ~ Vm[state] * conc / (K + conc), Puromycin, list(Vm = c(200, 160), K = 0.1), tight)
weighted <- nls(rate ~ Vm * conc / (K + conc), treated, list(Vm = 200, K = 0.1), tight, weights = 1 / conc)
dnase <- nls(density ~ top / (1 + exp((mid - log(conc)) / scale)), DNase, list(top = 2, mid = 1, scale = 1), tight)
both <- nls(rate ~ Vm[state] * conc / (K[state] + conc), Puromycin, list(Vm = c(200, 160), K = c(0.1, 0.1)), tight)
nested <- anova(nls(rate ~ Vm * conc / (K + conc), Puromycin, list(Vm = 200, K = 0.1), tight), by_state, both)
lack <- anova(dnase, lm(density ~ factor(conc), DNase))

data(bioChemists, package = "pscl")
hurdle <- pscl::hurdle(art ~ fem + ment, bioChemists, link = "cloglog", reltol = 1e-14)
robust <- rlm(stack.loss ~ ., stackloss, acc = 1e-12, maxit = 200)
gee <- geepack::geeglm(y ~ lbase + trt, poisson, epil, id = subject, corstr = "exchangeable",
                       control = geepack::geese.control(epsilon = 1e-10))
year <- time(LakeHuron) - 1920
lake <- arima(LakeHuron, c(2, 0, 0), xreg = year, method = "ML", optim.control = list(reltol = 1e-14))
ahead <- predict(lake, newxreg = 53:55, n.ahead = 3)

jsonlite::write_json(list(
  plain = curve(plain), by_state = curve(by_state), weighted = curve(weighted), dnase = curve(dnase),
  nested = list(statistic = nested$`F value`[-1], p_value = nested$`Pr(>F)`[-1]),
  lack_of_fit = list(statistic = lack$F[2], p_value = lack$`Pr(>F)`[2]),
  hc0 = unname(sqrt(diag(sandwich::sandwich(dnase)))),
  clustered_hc0 = unname(sqrt(diag(sandwich::vcovCL(dnase, DNase$Run, type = "HC0")))),
  hurdle = list(estimate = unname(coef(hurdle)), std_error = unname(sqrt(diag(vcov(hurdle)))), aic = AIC(hurdle),
                predicted = unname(head(fitted(hurdle), 3))),
  gee_correlation = unname(gee$geese$alpha),
  robust = unname(coef(robust)),
  gee = list(estimate = unname(coef(gee)), std_error = unname(sqrt(diag(vcov(gee))))),
  lake = list(estimate = unname(coef(lake)), aic = AIC(lake), forecast = c(ahead$pred), std_error = c(ahead$se))
), "expert.json", digits = 12, auto_unbox = TRUE)
