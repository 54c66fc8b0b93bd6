-- Versions out of and into the database. A bundle is what "pgfit export" writes to a .pgfit file.

CREATE FUNCTION @extschema@.export_model(model text) RETURNS bytea LANGUAGE sql AS $$
    SELECT pg_catalog.decode(pg_catalog.json_extract_path_text(
        @extschema@._call('export_model', pg_catalog.json_build_object('model', model)), 'bundle'), 'base64')
$$;
COMMENT ON FUNCTION @extschema@.export_model(text) IS
    'A version as a bundle of its network, feature encoding and history, which import_model takes.';

CREATE FUNCTION @extschema@.import_model(model text, bundle bytea, deploy boolean DEFAULT NULL) RETURNS int
LANGUAGE sql AS $$
    SELECT @extschema@._call(
        'import_model', pg_catalog.json_build_object('model', model, 'deploy', deploy), bundle)::pg_catalog.text::int
$$;
COMMENT ON FUNCTION @extschema@.import_model(text, bytea, boolean) IS
    'Checks a bundle, stores it as a new version, and returns the version''s number.';
