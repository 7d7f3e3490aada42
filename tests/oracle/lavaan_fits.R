# Records lavaan's maximum-likelihood fit of each example.
# usage, from the project's root: Rscript tests/oracle/lavaan_fits.R
suppressMessages(library(lavaan))
examples <- list(
  cfa = c("cfa", "three_factors", "holzinger"), democracy = c("sem", "democracy", "democracy"),
  growth = c("growth", "growth", "growth"), dual_change = c("sem", "dual_change", "dual_change")
)
for (name in names(examples)) {
  example <- examples[[name]]
  model <- readLines(sprintf("examples/models/%s.lav", example[2]))
  data <- read.csv(sprintf("examples/data/%s.csv", example[3]))
  fit <- do.call(example[1], list(model, data = data, meanstructure = TRUE))
  rows <- parameterEstimates(fit, standardized = TRUE, rsquare = TRUE)[c("lhs", "op", "rhs", "est", "std.all")]
  rows[nrow(rows) + 1, ] <- list("", "logl", "", as.numeric(logLik(fit)), NA)
  write.csv(rows, sprintf("tests/reference/%s.lavaan.csv", name), row.names = FALSE, quote = FALSE, na = "")
}
