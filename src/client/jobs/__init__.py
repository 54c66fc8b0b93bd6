"""`pgfit worker`: takes jobs from a database's queue, and runs them in the server or on this host."""
