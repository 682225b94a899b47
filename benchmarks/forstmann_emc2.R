# The Forstmann benchmark in EMC2, with its default sampler and stopping rule.
# Usage: Rscript forstmann_emc2.R forstmann2008.csv. The last number printed is the smallest ESS.
library(EMC2)
set.seed(1)
raw <- read.csv(commandArgs(trailingOnly = TRUE)[1])
trials <- data.frame(subjects = factor(raw$subject), E = factor(raw$condition),
                     S = factor(raw$stim), R = factor(raw$resp), rt = raw$rt)
plan <- design(data = trials, model = RDM, matchfun = function(d) d$S == d$lR,
               formula = list(v ~ 0 + lM, B ~ 0 + E, t0 ~ 1),
               constants = c(A = log(0), s = log(1)))
result <- fit(make_emc(trials, plan), cores_for_chains = 1, verbose = FALSE)
ess <- function(selection) min(unlist(ess_summary(result, selection = selection)))
cat("\n", min(ess("mu"), ess("sigma2")), "\n")
