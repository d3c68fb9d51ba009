# Fits by quantreg. Writes quantile.json. Run it from this folder.
suppressMessages({library(quantreg); library(jsonlite)})
data(engel)

case <- function(table, formula, quantile, weights = NULL) {
  rows <- if (table == "quantreg::engel") engel else eval(parse(text = table))
  rows$w <- if (is.null(weights)) 1 else rows[[weights]]
  fit <- rq(as.formula(formula), quantile, rows, weights = w)
  gap <- residuals(fit)
  found <- suppressWarnings(coef(summary(fit, se = "nid")))
  list(table = table, formula = formula, quantile = quantile, weights = weights, loss = weighted.mean(gap * (quantile - (gap < 0)), rows$w),
       estimate = unname(found[, 1]), std_error = unname(found[, 2]), p_value = unname(found[, 4]),
       kernel = unname(coef(summary(fit, se = "ker"))[, 2]))
}
several <- suppressWarnings(anova(rq(foodexp ~ income, c(0.25, 0.5, 0.75), engel))$table)
write_json(list(
  fits = list(
    case("quantreg::engel", "foodexp ~ income", 0.5),
    case("quantreg::engel", "foodexp ~ income", 0.05),
    case("quantreg::engel", "log(foodexp) ~ log(income)", 0.9, "income"),
    case("MASS::Boston", "medv ~ rm + lstat + crim + tax", 0.25),
    case("MASS::Boston", "medv ~ rm + lstat + chas", 0.75, "dis"),
    case("datasets::quakes", "depth ~ lat * long + mag", 0.4),
    case("MASS::Aids2", "death ~ diag + age", 0.1),
    case("survival::flchain", "kappa ~ lambda + age + sex", 0.8)
  ),
  equal_slopes = list(statistic = several$Tn, df = several$ndf)
), "quantile.json", auto_unbox = TRUE, digits = 10, null = "null")
