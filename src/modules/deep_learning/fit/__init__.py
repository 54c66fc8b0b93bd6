"""`fit`: a request becomes one plan, and the plan is run."""
