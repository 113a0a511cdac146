SET LOCAL client_min_messages = warning;

SELECT cbf.drop_recommender('demo', if_exists => TRUE);

CREATE SCHEMA IF NOT EXISTS demo_data;
COMMENT ON SCHEMA demo_data IS 'Made by pycbf demo.';
DROP TABLE IF EXISTS demo_data.ratings, demo_data.movies;
