# Writes the R, SPSS and Stata files of this folder, with haven and bit64: Rscript make.R
library(haven)
trial <- data.frame(dose = c(0.5, 1.25, -2.5, 4, 3), n = c(12, 1300, 7, 40, 22),
                    group = c("None", "Caf\u00e9", "Low", "Low", "None"))
saveRDS(trial, "trial.rds")
helper <- function(x) x + 1
save(trial, file = "trial.rda", compress = "xz")
save(helper, trial, file = "trial.RData")
write_sav(trial, "trial.sav")
write_sav(trial, "trial.zsav", compress = "zsav")
write_dta(trial, "trial.dta")

survey <- tibble::tibble(
  y = c(2, 3, 5, 4, 8, 7, 11, 10, 12, 15, 9, 6),
  ill = labelled(c(0, 0, 1, 0, 1, 0, 1, 1, 0, 1, 1, 0), c(healthy = 0, diseased = 1), label = "Diagnosis"),
  age = labelled(c(30:40, 99), c(refused = 99)),
  vote = labelled(rep(1:3, 4), c(yes = 1, other = 2, other = 3)),
  income = labelled_spss(c(1:10, -1, 998), c(refused = -1), na_values = -1, na_range = c(990, 999)),
  day = as.Date("2021-03-14") + 0:11,
  waited = hms::hms(seconds = c(100000, 1:11))
)
attr(survey$y, "label") <- "Score"
saveRDS(survey, "survey.rds")
write_sav(survey, "survey.sav")
survey$income <- labelled(c(1:10, tagged_na("a"), NA), c(refused = tagged_na("a")))
write_dta(survey[names(survey) != "waited"], "survey.dta")

classes <- data.frame(id = bit64::as.integer64(c("1", "9007199254740993", NA)), row.names = c("a", "b", "c"))
classes$scaled <- scale(c(1, 2, 3))
classes$day <- structure(c(18700L, NA, 18701L), class = "Date")
classes$moment <- as.POSIXct(c("2021-03-14 10:00:00", NA, "2021-03-15 00:00:00"), tz = "UTC")
classes$answer <- addNA(factor(c("yes", NA, "no"), c("yes", "no")))
classes$grade <- factor(c("high", "low", NA), c("low", "high"), ordered = TRUE)
classes$stay <- as.difftime(c(1, 2.5, NA), units = "hours")
classes$flag <- c(TRUE, NA, FALSE)
classes$count <- 1:3
classes$word <- I(c("u", NA, "v"))
classes$visits <- list(1, 1:2, "x")
classes$pair <- matrix(1:6, 3)
saveRDS(classes, "classes.rds")
