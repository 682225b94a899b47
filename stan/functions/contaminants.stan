// Contaminants: trials that do not come from the modelled process. Times are in seconds.
//
// A subject has a share of each kind: fast guesses, slow lapses, and trials that never start. With
// odds_k = share_k / (the process's share), and g_k a row's density or probability under kind k,
//
//   the row's contaminant term is   sum over k of odds_k g_k
//
// The g_k are data: the first four columns of g, in the order of contaminant_odds. The exception is
// a learned lapse, whose time is log-normal(a, b) in ms with a subject's own a and b. The fifth
// column has the probability that it gives the row's response, or any that would be seen.

/**
 * The log odds of each subject's (row's) shares, from unconstrained values x, by
 * odds = softplus(x)^2 / `trials`. The log posterior of a share that few trials support is steep
 * in its logit, which holds the step size down; in x its curvature is bounded.
 */
matrix share_log_odds(matrix x, data vector trials) {
  return 2 * log(log1p_exp(x)) - rep_matrix(log(trials), cols(x));
}

/** The log Jacobian of each row of share_log_odds, up to a constant. */
vector share_log_derivative(matrix x) {
  return -(log1p_exp(-x) + log(log1p_exp(x))) * ones_vector(cols(x));
}

/**
 * Each subject's Dirichlet log prior, up to a constant, as a density in the x of share_log_odds.
 * The first `concentration` belongs to the modelled process.
 */
vector share_log_prior(matrix x, matrix log_odds, data vector concentration) {
  return log_odds * concentration[2:] + share_log_derivative(x)
         - sum(concentration) * log1p(exp(log_odds) * ones_vector(cols(x)));
}

/**
 * The same for shares that are pooled over subjects. A subject's odds of each kind are three times
 * the population's median, whose log is `log_median`, times a beta prime(1/2, 1) variable. That has
 * a median of 1/3, and a tail so heavy that it passes r with a probability near 1 / (2 r).
 */
vector pooled_share_log_prior(matrix x, matrix log_odds, matrix log_median) {
  matrix[rows(x), cols(x)] log_ratio = log_odds - log_median - log(3);
  return (0.5 * log_ratio - 1.5 * log1p_exp(log_ratio)) * ones_vector(cols(x)) + share_log_derivative(x);
}

/** A logit above that of a random choice among n responses, from an unconstrained x. */
matrix above_chance(matrix x, int n) {
  return log1p_exp(x) - log(n - 1);
}

/**
 * Each subject's odds of a fast guess, a right lapse, a wrong lapse and never starting. `kind`
 * marks which of those each share stands for. `accuracy` is one column, the logit of the lapses'
 * accuracy, or none if they choose at random: then all of them count as the second kind.
 */
matrix contaminant_odds(matrix log_odds, data matrix kind, matrix accuracy) {
  matrix[rows(log_odds), 4] odds = exp(log_odds) * kind;
  if (cols(accuracy)) {
    vector[rows(odds)] wrong = odds[:, 2] .* inv_logit(-accuracy[:, 1]);
    odds[:, 3] = wrong;
    odds[:, 2] = odds[:, 2] - wrong;
  }
  return odds;
}

/** What likelihood.stan takes: the logs of the four `odds`, and then any of a lapse's a and b. */
matrix contaminant_parameters(matrix odds, matrix lapse) {
  matrix[rows(odds), 4 + cols(lapse)] both;
  both[:, :4] = log(odds + 1e-300);
  if (cols(lapse)) {
    both[:, 5:] = lapse;
  }
  return both;
}

/** Each subject's log prior, up to a constant: their log a and log b, a row of `lapse`, are normal. */
vector lapse_log_prior(matrix lapse, data vector mean, data vector sd) {
  return -0.5 * square(lapse - rep_matrix(mean', rows(lapse))) * inv_square(sd);
}
