"""A user's class, function or estimator: hashed for run ids, pickled for workers, and written as
source for exports."""
