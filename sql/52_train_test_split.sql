-- The one function from outside MADlib's deep learning module that the module's examples call.

CREATE FUNCTION @extschema@.train_test_split(
    source_table text, output_table text, train_proportion float8, test_proportion float8 DEFAULT NULL,
    grouping_cols text DEFAULT NULL, target_cols text DEFAULT NULL, with_replacement boolean DEFAULT false,
    separate_output_tables boolean DEFAULT false)
RETURNS void LANGUAGE sql AS $$
    SELECT @extschema@._do('train_test_split', pg_catalog.json_build_object(
        'source_table', source_table, 'output_table', output_table,
        'train_proportion', @extschema@._unrounded(train_proportion),
        'test_proportion', @extschema@._unrounded(test_proportion), 'grouping_cols', grouping_cols,
        'target_cols', target_cols, 'with_replacement', with_replacement,
        'separate_output_tables', separate_output_tables))
$$;
COMMENT ON FUNCTION @extschema@.train_test_split(text, text, float8, float8, text, text, boolean, boolean) IS
    'Divides a table''s rows at random into a training set and a test set.';

CREATE FUNCTION @extschema@.train_test_split(message varchar DEFAULT NULL) RETURNS varchar LANGUAGE sql AS $$
    SELECT pg_catalog.json_extract_path_text(@extschema@._call(
        'help', pg_catalog.json_build_object('function', 'train_test_split'::pg_catalog.text, 'message', message)), 'text')
$$;
COMMENT ON FUNCTION @extschema@.train_test_split(varchar) IS 'Help. For the arguments and the output, give ''usage''.';
