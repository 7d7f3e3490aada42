# Records lavaan's SRMR and semTools's omegas with the estimates behind them, for tests/test_after_fit.py.
# usage, from the project's root: Rscript tests/oracle/after_fit.R
suppressMessages({
  library(lavaan)
  library(semTools)
})
data_set <- function(name) read.csv(sprintf("examples/data/%s.csv", name))
syntax <- function(name) readLines(sprintf("examples/models/%s.lav", name))
srmr <- function(name, model, data, ..., index = "srmr") {
  found <- fitMeasures(sem(model, data, meanstructure = TRUE, ...), index)
  data.frame(name, index, est = as.numeric(found))
}

holzinger <- data_set("holzinger")
three <- syntax("three_factors")
gaps <- holzinger
for (k in 1:9) gaps[seq_len(nrow(gaps)) %% (k + 4) == 0, paste0("x", k)] <- NA
by_level <- c("srmr", "srmr_within", "srmr_between")
one_path_short <- "level: 1\n y1 ~~ y2 + y3\n y2 ~~ 0*y3\nlevel: 2\n y1 ~~ y2 + y3\n y2 ~~ 0*y3"
rows <- rbind(
  srmr("Grant-White", three, subset(holzinger, school == "Grant-White")),
  srmr("Pasteur", three, subset(holzinger, school == "Pasteur")),
  srmr("groups", three, holzinger, group = "school", group.equal = c("loadings", "intercepts")),
  srmr("gaps", three, gaps, missing = "ml"),
  srmr("covariates", "f =~ x4 + x5 + x6; f ~ ageyr + x1 + x9", holzinger),
  srmr("democracy", syntax("democracy"), data_set("democracy")),
  srmr("two levels", syntax("twolevel"), data_set("twolevel"), cluster = "cluster", index = by_level),
  srmr("two wrong levels", one_path_short, data_set("twolevel"), cluster = "cluster", index = by_level)
)

items <- c("N1", "N2", "N3", "N4")
bfi <- head(na.omit(data_set("bfi")), 500)
omegas <- function(name, data) {
  model <- paste("f =~", paste(names(data), collapse = " + "))
  fit <- function(scale) cfa(model, data, ordered = TRUE, std.lv = TRUE, parameterization = scale)
  # The responses have unit variance on the delta scale; semsyntax keeps its estimates on the theta scale.
  omega <- function(of_sum) as.numeric(unlist(compRelSEM(fit("delta"), obs.var = FALSE, ord.scale = of_sum)))
  free <- subset(parameterEstimates(fit("theta")), op %in% c("=~", "|"))
  index <- c("omega", "ordinal_omega", paste(free$lhs, free$op, free$rhs))
  data.frame(name, index, est = c(omega(TRUE), omega(FALSE), free$est))
}
rows <- rbind(
  rows,
  omegas("binary", as.data.frame(1 * (bfi[items] > 3))),
  omegas("six categories", data.frame(A1 = 7 - bfi$A1, bfi[c("A2", "A3", "A4", "A5")]))
)
rows$est <- round(rows$est, 6)
write.csv(rows, "tests/reference/after_fit.lavaan.csv", row.names = FALSE, quote = FALSE)
