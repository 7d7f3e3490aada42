# Records lavaan's maximum-likelihood fit of each example, and of each model in features.json.
# usage, from the project's root: Rscript tests/oracle/lavaan_fits.R
suppressMessages(library(lavaan))
examples <- list(
  cfa = c("cfa", "three_factors", "holzinger"), democracy = c("sem", "democracy", "democracy"),
  growth = c("growth", "growth", "growth"), dual_change = c("sem", "dual_change", "dual_change")
)
record <- function(name, fit) {
  rows <- parameterEstimates(fit, standardized = TRUE, rsquare = TRUE)
  rows$block <- if (is.null(rows$block)) 1 else pmax(rows$block, 1)
  rows <- rows[c("lhs", "op", "rhs", "block", "est", "std.all")]
  rows[nrow(rows) + 1, ] <- list("", "logl", "", 1, as.numeric(logLik(fit)), NA)
  write.csv(rows, sprintf("tests/reference/%s.lavaan.csv", name), row.names = FALSE, quote = FALSE, na = "")
}
record_misfit <- function(name, fit) {
  indices <- fitMeasures(fit, c("unrestricted.logl", "df", "rmsea", "cfi", "tli", "nfi", "srmr"))
  rows <- data.frame(lhs = names(indices), op = "index", rhs = "", block = 1, est = as.numeric(indices))
  rows <- rbind(rows, with(modindices(fit), data.frame(lhs, op, rhs, block, est = mi)))
  for (block in 1:2) {
    cells <- as.data.frame(as.table(resid(fit, "cor.bollen")[[block]]$cov), stringsAsFactors = FALSE)
    rows <- rbind(rows, data.frame(lhs = cells[[1]], op = "residual", rhs = cells[[2]], block, est = cells[[3]]))
  }
  rows$est <- round(rows$est, 4)
  write.csv(rows, sprintf("tests/reference/%s.misfit.csv", name), row.names = FALSE, quote = FALSE)
}
for (name in names(examples)) {
  example <- examples[[name]]
  model <- readLines(sprintf("examples/models/%s.lav", example[2]))
  data <- read.csv(sprintf("examples/data/%s.csv", example[3]))
  record(name, do.call(example[1], list(model, data = data, meanstructure = TRUE)))
}
features <- jsonlite::fromJSON("tests/oracle/features.json")
for (name in names(features)) {
  feature <- features[[name]]
  data <- read.csv("examples/data/holzinger.csv")
  # The same gaps as cases.feature() makes.
  for (k in seq_along(feature$gaps)) data[seq_len(nrow(data)) %% (k + 4) == 0, feature$gaps[k]] <- NA
  fit <- sem(
    feature$model, data, meanstructure = TRUE, group = feature$options$group, bad.marker.crit = 0,
    group.equal = c("", feature$options$group_equal)[-1], missing = if (length(feature$gaps)) "ml.x" else "listwise"
  )
  record(name, fit)
  if (name %in% c("invariance", "missing")) record_misfit(name, fit)
  if (name == "missing") {
    scores <- round(lavPredict(fit, assemble = TRUE)[1:3], 3)
    write.csv(scores, "tests/reference/missing.scores.csv", row.names = FALSE, quote = FALSE)
  }
}
# Two levels. The second has the same gaps as test_two_level.py makes: 15% of every variable.
model <- readLines("examples/models/twolevel.lav")
data <- read.csv("examples/data/twolevel.csv")
fit <- sem(model, data, cluster = "cluster")
record("twolevel", fit)
indices <- fitMeasures(fit, c("unrestricted.logl", "df", "baseline.chisq"))
write.csv(data.frame(index = names(indices), est = as.numeric(indices)), "tests/reference/twolevel.misfit.csv", row.names = FALSE, quote = FALSE)
scores <- cbind(lavPredict(fit, level = 1)[1:100, "fw"], lavPredict(fit, level = 2)[1:100, "fb"])
write.table(round(scores, 3), "tests/reference/twolevel.scores.csv", sep = ",", row.names = FALSE, col.names = c("fw", "fb"), quote = FALSE)
columns <- c("y1", "y2", "y3", "x1", "x2", "x3", "w1", "w2")
for (k in seq_along(columns)) {
  unit <- if (k <= 6) seq_len(nrow(data)) else data$cluster
  data[(unit * (unit + 7 * k) * k) %% 101 < 15, columns[k]] <- NA
}
record("twolevel_missing", sem(model, data, cluster = "cluster", missing = "ml", fixed.x = FALSE))
