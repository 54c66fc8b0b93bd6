-- Trains the default convolutional network on Fashion-MNIST, by Han Xiao, Kashif Rasul and Roland Vollgraf of Zalando
-- Research (MIT licence). For a folder of PNG or JPEG files, "pgfit load FOLDER" makes a table that is fitted alike.
--     apt-get install dataset-fashion-mnist
--     pgfit psql -v rows=60000 -v epochs=10 -f images.sql

\setenv ROWS :rows
\cd /usr/share/datasets/fashion-mnist
CREATE TEMP TABLE pixel_lines (id serial, line text);
CREATE TEMP TABLE garment_numbers (id serial, number int);
\copy pixel_lines (line) FROM PROGRAM 'zcat train-images-idx3-ubyte.gz | od -An -v -tu1 -j16 -w784 | head -n $ROWS'
\copy garment_numbers (number) FROM PROGRAM 'zcat train-labels-idx1-ubyte.gz | od -An -v -tu1 -j8 -w1 | head -n $ROWS'

CREATE TEMP TABLE garments AS
SELECT id, array_remove(string_to_array(line, ' '), '')::smallint[] AS image,
    (ARRAY['T-shirt', 'trouser', 'pullover', 'dress', 'coat', 'sandal', 'shirt', 'sneaker', 'bag', 'ankle boot'])
    [number + 1] AS garment
FROM pixel_lines JOIN garment_numbers USING (id);

-- An array of two or three axes is an image as it is. A flat one has to be declared.
SELECT version, metrics -> 'accuracy' AS accuracy
FROM madlib.fit('garments', 'garments', 'garment', features => ARRAY['image'],
    options => jsonb_build_object('columns', '{"image": "image"}'::jsonb, 'epochs', :epochs));

SELECT * FROM madlib.confusion_matrix('garments', 'garments') WHERE actual <> predicted ORDER BY count DESC LIMIT 5;
SELECT id, garment, madlib.predict('garments', g) FROM garments g WHERE id <= 5;
