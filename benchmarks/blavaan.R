# Times one call of an installed blavaan, and prints its seconds, smallest bulk ESS and largest R-hat.
# usage: Rscript blavaan.R KIND MODEL DATA SEED
arguments <- commandArgs(TRUE)
suppressMessages({library(lavaan); library(blavaan)})
model <- paste(readLines(arguments[2]), collapse = "\n")
data <- read.csv(arguments[3])
seed <- as.integer(arguments[4])
set.seed(seed)
# test = "none" leaves out its predictive check and criteria, which semsyntax does not compute.
began <- Sys.time()
fit <- do.call(paste0("b", arguments[1]), list(
  model, data = data, meanstructure = TRUE, test = "none", n.chains = 4, seed = seed,
  bcontrol = list(cores = 2, refresh = 0)
))
seconds <- as.numeric(Sys.time() - began, units = "secs")
draws <- simplify2array(lapply(blavInspect(fit, "mcmc"), as.matrix))
cat("\n", seconds, min(apply(draws, 2, posterior::ess_bulk)), max(apply(draws, 2, posterior::rhat)), "\n")
