# Records lavaan's parameter table for each model on standard input, one JSON line a model. A model is left
# out if lavaan refuses it, or if it is one of the cases in docs/lavaan.md, where semsyntax departs on purpose.
# usage: python random_models.py 0 400 | Rscript lavaan_tables.R | head -250 > ../reference/lavaan_tables.jsonl
suppressMessages(library(lavaan))

describe <- function(case) {
  # lavaan caches parsed models under a hash that long models can share.
  rm(list = ls(lavaan:::lavaan_cache_env), envir = lavaan:::lavaan_cache_env)
  options <- case$options
  categories <- unlist(options$ordered)
  variables <- if (length(categories)) list(name = names(categories), type = rep("ordered", length(categories)),
                                            nlev = unname(categories), nobs = rep(1, length(categories)))
  table <- lavParTable(
    case$model, auto = TRUE, model_type = if (case$kind == "growth") "growth" else "sem", meanstructure = TRUE,
    std_lv = options$std_lv, orthogonal = options$orthogonal, fixed_x = options$fixed_x,
    parameterization = "theta", var_table = variables, ngroups = max(1, length(options$groups)),
    group_equal = unlist(options$group_equal), group_partial = gsub(" ", "", unlist(options$group_partial))
  )
  equal <- subset(table, op == "==" & user == 2)
  table <- subset(table, block > 0)
  pairs <- with(table, paste(lhs, rhs)[op == "~~" & lhs != rhs])
  turned <- with(table, paste(rhs, lhs)[op == "~~" & lhs != rhs])
  if (any(pairs %in% turned)) stop("a covariance is listed both ways")
  if (with(table, any(op == "~~" & lhs == rhs & free > 0 & lhs %in% lhs[op == "<~"]))) stop("a composite's variance is free")
  leader <- ifelse(table$plabel %in% equal$lhs, table$plabel, equal$lhs[match(table$plabel, equal$rhs)])
  tie <- match(leader, unique(na.omit(leader)))
  state <- ifelse(table$free > 0, "free", ifelse(table$exo == 1, "exo", table$ustart))
  label <- ifelse(grepl("^\\.p", table$label), "", table$label)
  trimws(paste(table$block, paste0(table$lhs, table$op, table$rhs), state, paste0(label, ifelse(is.na(tie), "", paste0("#", tie)))))
}

for (case in jsonlite::fromJSON(file("stdin"), simplifyVector = FALSE)) {
  conflict <- FALSE
  rows <- try(withCallingHandlers(describe(case), warning = function(w) {
    conflict <<- conflict || grepl("different\\s+values", conditionMessage(w))
    invokeRestart("muffleWarning")
  }), silent = TRUE)
  if (inherits(rows, "try-error") || conflict) next
  case$rows <- rows
  cat(jsonlite::toJSON(case, auto_unbox = TRUE), "\n", sep = "")
}
