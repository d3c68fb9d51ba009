# Writes mixed.json: lme4's and lmerTest's values for mixed models. Run it in this folder.
# lme4's likelihood for the gamma family is not that of the model, so those fits are glmmTMB's.
suppressMessages({library(lmerTest); library(glmmTMB); library(jsonlite)})

# As the tables come from CSV: levels in the order of their text, and none ordered.
table_of <- function(source) {
  parts <- strsplit(source, "::")[[1]]
  data <- as.data.frame(get(data(list = parts[2], package = parts[1])))
  file <- tempfile()
  write.csv(data, file, row.names = FALSE)
  data <- read.csv(file)
  for (name in names(data)) if (is.character(data[[name]])) {
    data[[name]] <- factor(data[[name]], sort(unique(data[[name]]), method = "radix"))
  }
  data
}
tight <- list(rhoend = 1e-9, maxfun = 1e6)
linear <- lmerControl(optimizer = "bobyqa", optCtrl = tight)
general <- glmerControl(optimizer = "bobyqa", optCtrl = tight, tolPwrss = 1e-13)

case <- function(source, formula, family = "gaussian", link = NULL, method = NULL, quadrature = NULL,
                 weights = NULL, profile = FALSE, smaller = NULL) {
  data <- table_of(source)
  call <- list(formula = as.formula(formula), data = data)
  if (!is.null(weights)) call$weights <- data[[weights]]
  options <- list(family = family, link = link, method = method, quadrature = quadrature, weights = weights)
  found <- list(data = source, formula = formula, options = Filter(Negate(is.null), options))
  if (family == "gamma") {
    fit <- do.call(glmmTMB, c(call, list(family = Gamma("log"), control = glmmTMBControl(
      optimizer = optim, optArgs = list(method = "BFGS"), optCtrl = list(reltol = 1e-15, maxit = 1e4)))))
    table <- coef(summary(fit))$cond
    found$std_devs <- unname(unlist(lapply(VarCorr(fit)$cond, attr, "stddev")))
  } else {
    if (family == "gaussian") {
      fit <- do.call("lmer", c(call, list(REML = is.null(method), control = linear)))
    } else {
      call <- c(call, list(nAGQ = if (is.null(quadrature)) 25 else quadrature, control = general))
      fit <- if (family == "negative_binomial") {
        # glmer.nb's own search for theta stops early.
        at <- function(t, ...) do.call(glmer, c(call, list(family = MASS::negative.binomial(exp(t)), ...)))
        found$theta <- exp(optimize(function(t) -loglik(at(t)), c(-1, 4), tol = 1e-6)$minimum)
        at(log(found$theta))
      } else do.call(glmer, c(call, list(family = do.call(family, as.list(link)))))
    }
    table <- coef(summary(fit))
    if (family == "negative_binomial") {
      # glmer's own differences are so short that rounding spoils this Hessian, and halves the errors.
      hessian <- optimHess(unlist(getME(fit, c("theta", "beta"))), at(log(found$theta), devFunOnly = TRUE),
                           control = list(ndeps = rep(0.01, nrow(table) + 1)))
      table[, 2] <- sqrt(2 * diag(solve(hessian)))[-1]
    }
    parts <- as.data.frame(VarCorr(fit))
    found$std_devs <- parts$sdcor[is.na(parts$var2)]
    found$correlations <- I(parts$sdcor[!is.na(parts$var2)])
    effects <- as.data.frame(ranef(fit))
    found$effects <- c(sum(abs(effects$condval)), sum(effects$condsd))
    found$fitted <- unname(head(fitted(fit), 5))
  }
  found$std_devs <- I(sort(found$std_devs))
  found$names <- I(rownames(table))
  found$estimate <- I(unname(table[, 1]))
  found$std_error <- I(unname(table[, 2]))
  if (family == "gaussian") {
    found$df <- I(unname(table[, "df"]))
    found$loglik <- as.numeric(logLik(do.call(lmer, c(call, list(REML = FALSE, control = linear)))))
    if (is.null(method)) found$reml <- REMLcrit(fit)
    tests <- anova(fit, type = 2)
    found$anova <- list(term = I(rownames(tests)), statistic = I(tests$`F value`), df_residual = I(tests$DenDF))
    found$leverage <- sum(hatvalues(fit))
  } else found$loglik <- loglik(fit)
  if (profile) {
    bounds <- confint(fit, quiet = TRUE, oldNames = FALSE)
    found$profile <- list(names = rownames(bounds), lower = unname(bounds[, 1]), upper = unname(bounds[, 2]))
    loss <- function(text) deviance(lmer(as.formula(text), data, REML = FALSE, control = linear)) - deviance(fit)
    if (length(smaller)) found$ranova <- I(unname(sapply(smaller, loss)))
    found$r2 <- unname(unlist(performance::r2_nakagawa(fit)))
  }
  found
}

# Under quadrature lme4 leaves out the saturated model's log-likelihood.
loglik <- function(fit) {
  value <- as.numeric(logLik(fit))
  if (inherits(fit, "glmmTMB") || fit@devcomp$dims[["nAGQ"]] <= 1) return(value)
  value - (fit@resp$aic() - fit@resp$resDev()) / 2
}

herds <- "cbind(incidence, size - incidence) ~ factor(period) + (1 | herd)"
cases <- list(
  case("lme4::sleepstudy", "Reaction ~ Days + (Days | Subject)"),
  case("lme4::sleepstudy", "Reaction ~ Days + (Days | Subject)", method = "ml", profile = TRUE,
       smaller = "Reaction ~ Days + (1 | Subject)"),
  case("lme4::sleepstudy", "Reaction ~ Days + (Days || Subject)"),
  case("lme4::sleepstudy", "Reaction ~ Days + I(Days^2) + (Days + I(Days^2) | Subject)"),
  case("lme4::Dyestuff", "Yield ~ 1 + (1 | Batch)", method = "ml", profile = TRUE),
  case("lme4::Dyestuff2", "Yield ~ 1 + (1 | Batch)"),
  case("lme4::Penicillin", "diameter ~ 1 + (1 | plate) + (1 | sample)", method = "ml", profile = TRUE,
       smaller = c("diameter ~ (1 | sample)", "diameter ~ (1 | plate)")),
  case("lme4::Pastes", "strength ~ 1 + (1 | batch / cask)"),
  case("lme4::cake", "angle ~ recipe * factor(temperature) + (1 | recipe:replicate)"),
  case("nlme::Oats", "yield ~ factor(nitro) * Variety + (1 | Block / Variety)"),
  case("nlme::Oats", "yield ~ nitro + Variety + (nitro | Block)"),
  case("nlme::Machines", "score ~ Machine + (0 + Machine | Worker)"),
  case("nlme::Orthodont", "distance ~ age + Sex + (age | Subject)", weights = "age"),
  case("nlme::Orthodont", "distance ~ Sex + offset(age / 2) + (1 | Subject)"),
  case("nlme::Pixel", "pixel ~ day + I(day^2) + (day | Dog) + (1 | Dog:Side)"),
  case("nlme::RatPupWeight", "weight ~ Treatment * sex + Lsize + (1 | Litter)"),
  case("mlmRev::Exam", "normexam ~ standLRT + sex + schgend + (standLRT | school)"),
  case("mlmRev::ScotsSec", "attain ~ verbal + sex + (1 | primary) + (verbal | second)"),
  case("mlmRev::Chem97", "score ~ gcsecnt + gender + (1 | lea) + (1 | school)"),
  case("lme4::cbpp", herds, "binomial", quadrature = 1, profile = TRUE),
  case("lme4::cbpp", herds, "binomial"),
  case("lme4::cbpp", herds, "binomial", "cloglog", quadrature = 1),
  case("lme4::cbpp", "I(incidence / size) ~ factor(period) + (1 | herd)", "binomial", quadrature = 3, weights = "size"),
  case("MASS::bacteria", "y ~ trt + week + (1 | ID)", "binomial"),
  case("MASS::bacteria", "y ~ trt + week + (1 | ID)", "binomial", "probit", quadrature = 1),
  case("mlmRev::Contraception", "use ~ I(age / 10) + urban + livch + (urban | district)", "binomial", quadrature = 1),
  case("lme4::VerbAgg", "r2 ~ Anger + Gender + btype + situ + (1 | id) + (1 | item)", "binomial", quadrature = 1),
  case("MASS::epil", "y ~ lbase * trt + lage + V4 + (1 | subject)", "poisson"),
  case("lme4::grouseticks", "TICKS ~ factor(YEAR) + I(cHEIGHT / 100) + (1 | BROOD) + (1 | INDEX) + (1 | LOCATION)",
       "poisson", quadrature = 1),
  case("mlmRev::Mmmec", "deaths ~ uvb + offset(log(expected)) + (1 | nation / region)", "poisson", quadrature = 1),
  case("MASS::epil", "y ~ lbase + trt + (1 | subject)", "negative_binomial", quadrature = 1),
  case("MASS::epil", "y ~ lbase + trt + (1 | subject)", "negative_binomial"),
  case("lme4::sleepstudy", "Reaction ~ Days + (Days | Subject)", "gamma", quadrature = 1),
  case("nlme::Oats", "yield ~ nitro + (1 | Block)", "gamma", quadrature = 1)
)
writeLines(c("[", paste(sapply(cases, toJSON, auto_unbox = TRUE, digits = I(10)), collapse = ",\n"), "]"), "mixed.json")
