# Times one call of an installed lavaan or blavaan, and prints the result as JSON on the last line.
# usage: Rscript peers.R JOB.json
job <- jsonlite::fromJSON(commandArgs(TRUE)[1])
suppressMessages({library(lavaan); if (job$tool != "lavaan") library(blavaan)})
options <- job$options
names(options) <- chartr("_", ".", names(options))
arguments <- c(list(job$syntax, data = read.csv(job$data), meanstructure = TRUE), options)
set.seed(job$seed)
extra <- switch(job$tool,
  lavaan = if (anyNA(arguments$data[lavNames(lavaanify(job$syntax), "ov")])) {
    list(missing = if (is.null(options$ordered)) "ml" else "pairwise")
  },
  blavaan = list(n.chains = 4, seed = job$seed, bcontrol = list(cores = 2, refresh = 0)),
  blavaan_jags = list(
    n.chains = 4, seed = 4 * job$seed + 0:3, target = "jags", bcontrol = list(method = "rjparallel", n.sims = 2)
  )
)
if (job$tool != "lavaan" && !job$checks) extra$test <- "none"
began <- Sys.time()
fit <- do.call(paste0(if (job$tool != "lavaan") "b", job$kind), c(arguments, extra))
result <- list(seconds = as.numeric(Sys.time() - began, units = "secs"), converged = lavInspect(fit, "converged"))
if (job$tool != "lavaan") {
  free <- seq_len(max(fit@ParTable$free))
  draws <- simplify2array(lapply(blavInspect(fit, "mcmc"), function(chain) as.matrix(chain)[, free]))
  result$ess <- min(apply(draws, 2, posterior::ess_bulk))
  result$tail_ess <- min(apply(draws, 2, posterior::ess_tail))
  result$rhat <- max(apply(draws, 2, posterior::rhat))
  result$converged <- result$rhat <= 1.01 && min(result$ess, result$tail_ess) >= 400
}
cat("\n", jsonlite::toJSON(result, auto_unbox = TRUE, digits = NA), "\n")
