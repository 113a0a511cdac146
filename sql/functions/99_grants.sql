-- Every routine runs with its caller's rights. Said outright, as a database's default privileges may say otherwise.
GRANT EXECUTE ON ALL ROUTINES IN SCHEMA cbf TO public;
