-- The two networks that come with pgfit. docs/reference/pretraining.md says how to install them.
CALL madlib.pretrain('classification', '{
    "task": "classification", "steps": 4500,
    "prior": {"type": "prior_bag", "priors": [
        {"type": "mlp", "weight": 17, "features": {"low": 3, "high": 24, "log": true}},
        {"type": "gp", "weight": 1, "features": {"low": 1, "high": 6, "log": true}},
        {"type": "gp_mix", "weight": 2, "features": {"low": 1, "high": 12, "log": true}}]}}', '{"resume": true}');

CALL madlib.pretrain('regression', '{
    "task": "regression", "steps": 3000,
    "prior": {"type": "prior_bag", "priors": [
        {"type": "mlp", "weight": 15, "features": {"low": 3, "high": 24, "log": true}},
        {"type": "gp", "weight": 3, "features": {"low": 1, "high": 6, "log": true},
         "categorical": 0, "infinite": 0, "missing": 0, "skewed": 0},
        {"type": "gp_mix", "weight": 2, "features": {"low": 1, "high": 12, "log": true}}]}}', '{"resume": true}');
