-- Scores rows as they are written, with a trigger, and as they are read, with a view.
-- "pgfit demo" makes the model "penguins". Then:
--     pgfit psql -f trigger_and_view.sql

DROP TABLE IF EXISTS sightings CASCADE;
CREATE TABLE sightings (LIKE penguins, guessed_species text);

-- A trigger keeps the answer that the model gave at the time, and a query can use an index on it.
CREATE OR REPLACE FUNCTION guess_species() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.guessed_species := madlib.predict('penguins', NEW);
    RETURN NEW;
END
$$;
CREATE TRIGGER guess BEFORE INSERT OR UPDATE ON sightings FOR EACH ROW EXECUTE FUNCTION guess_species();

INSERT INTO sightings (id, island, bill_length_mm, bill_depth_mm, flipper_length_mm, body_mass_g)
VALUES (1, 'Biscoe', 47.5, 14.5, 216, 5100), (2, 'Torgersen', 38.0, 18.5, 186, NULL)
RETURNING id, guessed_species;

-- A view follows the deployed version. Whoever reads it needs the right to score the model: see grant_model.
CREATE VIEW gentoo_chances AS SELECT id, madlib.predict_proba('penguins', s, 'Gentoo') AS chance FROM sightings s;

SELECT * FROM gentoo_chances ORDER BY chance DESC;
