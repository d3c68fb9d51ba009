# Writes means.json: emmeans' marginal means and contrasts. Run it from this folder.
suppressMessages({library(emmeans); library(lmerTest); library(MASS); library(splines); library(nnet)})
emm_options(lmer.df = "satterthwaite", lmerTest.limit = 1e5, msg.interaction = FALSE)
set.seed(1)
cases <- list()
tight <- glm.control(1e-14, 200)
exact <- lmerControl("bobyqa", optCtrl = list(rhoend = 1e-12))

# Factors get sorted levels, as text has when it is read from a file.
table_of <- function(source) {
  data <- as.data.frame(get(data(list = source[2], package = source[1])))
  data[] <- lapply(data, function(x) if (is.factor(x)) factor(as.character(x), sort(levels(x), method = "radix")) else x)
  data
}

numbers <- function(grid) {
  found <- summary(grid, infer = TRUE, type = "response")
  last <- ncol(found)
  error <- which(names(found) == "SE")
  lower <- grep("lower.CL|asymp.LCL", names(found))
  list(estimate = found[[error - 1]], std_error = found$SE, df = pmin(found$df, 1e300),
       lower = found[[lower]], upper = found[[lower + 1]], p_value = found[[last]])
}

# `call` holds the arguments of means() and contrasts(), and `options` those of the model.
case <- function(id, source, formula, fit, call, options = NULL, method = "pairwise", contrast = NULL,
                 adjust = NULL, regrid = FALSE, ...) {
  model <- fit(table_of(source))
  several <- setdiff(names(call$at)[lengths(call$at) > 1], call$variable)
  by <- rev(c(call$by, several))
  grid <- emmeans(model, rev(call$variable), by = if (length(by)) by, at = as.list(call$at), nesting = NULL, ...)
  compared <- if (regrid) regrid(grid) else grid
  compared <- if (is.null(adjust)) contrast(compared, method) else contrast(compared, method, adjust = adjust)
  cases[[length(cases) + 1]] <<- list(id = id, source = source, formula = formula, options = options, call = call,
    contrast = contrast, means = numbers(grid), contrasts = numbers(compared))
}

own <- list(covariance = "model")
moore <- c("carData", "Moore"); prestige <- c("carData", "Prestige"); breaks <- c("datasets", "warpbreaks")
quine <- c("MASS", "quine"); births <- c("MASS", "birthwt"); salaries <- c("carData", "Salaries")

case("unbalanced", moore, "conformity ~ fcategory * partner.status",
  function(d) lm(conformity ~ fcategory * partner.status, d), list(variable = "fcategory"), own)
case("by", moore, "conformity ~ fcategory * partner.status + fscore",
  function(d) lm(conformity ~ fcategory * partner.status + fscore, d),
  list(variable = "fcategory", by = "partner.status"), own)
case("cells", breaks, "breaks ~ wool * tension", function(d) lm(breaks ~ wool * tension, d),
  list(variable = c("wool", "tension")), own)
case("curves and at", prestige, "prestige ~ type * log(income) + ns(education, df=3)",
  function(d) lm(prestige ~ type * log(income) + ns(education, df = 3), d[!is.na(d$type), ]),
  list(variable = "type", at = list(income = c(4000, 9000))), own)
case("a number", prestige, "prestige ~ poly(education, 2) + women", function(d) lm(prestige ~ poly(education, 2) + women, d),
  list(variable = "education", at = list(education = c(8, 11, 14))), own, "consec", list(method = "consecutive"))
case("dunnett", c("datasets", "chickwts"), "weight ~ feed", function(d) lm(weight ~ feed, d), list(variable = "feed"),
  own, "trt.vs.ctrl", list(method = "control"), "mvt")
case("log response", salaries, "log(salary) ~ rank * discipline + sex + yrs.service",
  function(d) lm(log(salary) ~ rank * discipline + sex + yrs.service, d), list(variable = "rank", by = c("discipline", "sex")), own)
case("root response", c("datasets", "InsectSprays"), "sqrt(count) ~ spray", function(d) lm(sqrt(count) ~ spray, d),
  list(variable = "spray"), own, contrast = list(adjust = "holm"), adjust = "holm")
case("weights and custom", c("carData", "Ornstein"), "interlocks ~ nation + sector",
  function(d) lm(interlocks ~ nation + sector, d, weights = assets), list(variable = "nation"), c(own, weights = "assets"),
  list(home = c(3, -1, -1, -1) / 3, west = c(0, 0, 1, -1)),
  list(method = list(home = c(3, -1, -1, -1) / 3, west = c(0, 0, 1, -1)), adjust = "sidak"), "sidak")
case("empty cell", c("datasets", "mtcars"), "mpg ~ C(cyl) * C(gear)", function(d) lm(mpg ~ factor(cyl) * factor(gear), d),
  list(variable = "cyl", by = "gear"), own)
case("robust", salaries, "salary ~ rank + discipline + yrs.service", function(d) lm(salary ~ rank + discipline + yrs.service, d),
  list(variable = "rank"), list(covariance = "hc3"), vcov. = function(m, ...) sandwich::vcovHC(m))
case("logistic", births, "low ~ C(race) + smoke + age + lwt",
  function(d) glm(low ~ factor(race) + smoke + age + lwt, binomial, d, control = tight), list(variable = "race"), own)
case("risk differences", births, "low ~ C(race) * smoke + lwt",
  function(d) glm(low ~ factor(race) * smoke + lwt, binomial, d, control = tight), list(variable = "race", by = "smoke"),
  own, contrast = list(scale = "difference"), regrid = TRUE)
case("probit of trials", c("datasets", "esoph"), "cbind(ncases, ncontrols) ~ agegp + alcgp",
  function(d) glm(cbind(ncases, ncontrols) ~ agegp + alcgp, binomial("probit"), d, control = tight),
  list(variable = "alcgp"), c(own, link = "probit"))
case("offset", c("MASS", "Insurance"), "Claims ~ C(District) + Age + offset(log(Holders))",
  function(d) glm(Claims ~ factor(District) + Age + offset(log(Holders)), poisson, d, control = tight),
  list(variable = "District", at = list(Holders = 1000)), c(own, family = "poisson"), offset = log(1000))
case("negative binomial", quine, "Days ~ Eth * Age + Sex + Lrn",
  function(d) glm.nb(Days ~ Eth * Age + Sex + Lrn, d, control = tight), list(variable = "Age", by = "Eth"),
  c(own, family = "negative_binomial"))
case("gamma", breaks, "breaks ~ wool + tension", function(d) glm(breaks ~ wool + tension, Gamma("inverse"), d, control = tight),
  list(variable = "tension"), c(own, family = "gamma", link = "inverse"))
case("multinomial", c("carData", "Womenlf"), "partic ~ children + region + hincome",
  function(d) multinom(partic ~ children + region + hincome, d, reltol = 1e-16, maxit = 5000, trace = FALSE),
  list(variable = "children", by = "partic"), own, df = Inf)
cases[[length(cases)]]$call$by <- NULL
case("split plot", c("MASS", "oats"), "Y ~ V * N + (1 | B) + (1 | B:V)",
  function(d) lmer(Y ~ V * N + (1 | B) + (1 | B:V), d, control = exact), list(variable = "V", by = "N"))
case("random slopes", c("datasets", "ChickWeight"), "weight ~ Time * C(Diet) + (1 + Time | Chick)",
  function(d) lmer(weight ~ Time * Diet + (1 + Time | Chick), d, control = exact), list(variable = "Diet", at = list(Time = 12)))
case("unbalanced groups", c("nlme", "RatPupWeight"), "weight ~ Treatment * sex + Lsize + (1 | Litter)",
  function(d) lmer(weight ~ Treatment * sex + Lsize + (1 | Litter), d, control = exact), list(variable = "Treatment"))
case("logistic with groups", c("lme4", "cbpp"), "cbind(incidence, size - incidence) ~ C(period) + (1 | herd)",
  function(d) glmer(cbind(incidence, size - incidence) ~ period + (1 | herd), d, binomial, nAGQ = 25,
    control = glmerControl("bobyqa", tolPwrss = 1e-12, optCtrl = list(rhoend = 1e-12))), list(variable = "period"))

writeLines(c("[", paste(sapply(cases, jsonlite::toJSON, auto_unbox = TRUE, digits = I(12), null = "null", na = "null"),
  collapse = ",\n"), "]"), "means.json")
