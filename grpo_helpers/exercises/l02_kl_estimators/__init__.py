TITLE = "The KL penalty and its estimators"
EXERCISES = ("kl_exact", "kl_k1", "kl_k2", "kl_k3", "estimator_summary")
