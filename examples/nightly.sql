-- Scores the table "customers" with the model "churn" every night, logs its drift, and refits.
-- pg_cron runs the round as the role that runs this script.

CREATE TABLE churn_drift AS SELECT now() AS checked_at, * FROM madlib.drift('churn', 'customers') WITH NO DATA;

CREATE PROCEDURE nightly_churn() LANGUAGE plpgsql AS $$
DECLARE
    inputs text[] := (SELECT features FROM madlib.model_versions WHERE model = 'churn' AND deployed);
BEGIN
    -- This warns, in the server's log, if an important column has drifted.
    PERFORM madlib.predict_table('churn', 'customers', 'churn_scores', options => '{"if_exists": "replace"}');
    INSERT INTO churn_drift SELECT now(), * FROM madlib.drift('churn', 'customers');
    COMMIT;

    -- The new version is deployed only if it beats the deployed one, whose threshold it keeps. The newest seven stay.
    CALL madlib.train('churn', 'customers', 'churned', features => inputs,
                      options => '{"deploy": "if_better", "keep_versions": 7}');
END
$$;

SELECT cron.schedule('nightly churn', '30 2 * * *', 'CALL nightly_churn()');
