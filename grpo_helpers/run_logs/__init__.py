"""`triage`: what is wrong with a training run, from its log."""
