# Records lavaan's parameter table for each model on standard input, one JSON line a model.
# usage: python random_models.py 1000 | Rscript lavaan_tables.R | head -150 > ../reference/lavaan_tables.jsonl
suppressMessages(library(lavaan))
set.seed(1)
columns <- c(paste0("y", 0:13), paste0("z", 0:4))
data <- setNames(as.data.frame(matrix(rnorm(100 * length(columns)), 100)), columns)
for (case in jsonlite::fromJSON(file("stdin"), simplifyVector = FALSE)) {
  fit <- try(suppressWarnings(do.call(case$kind, list(
    case$model, data = data, meanstructure = TRUE, do.fit = FALSE, bad.marker.crit = 0,
    std.lv = case$options$std_lv, orthogonal = case$options$orthogonal, fixed.x = case$options$fixed_x
  ))), silent = TRUE)
  if (inherits(fit, "try-error")) next
  table <- subset(parTable(fit), op != "==")
  state <- ifelse(table$free > 0, "free", ifelse(table$exo == 1, "exo", table$ustart))
  case$rows <- paste0(table$lhs, table$op, table$rhs, " ", state)
  cat(jsonlite::toJSON(case, auto_unbox = TRUE), "\n", sep = "")
}
