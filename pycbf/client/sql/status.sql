SELECT * FROM cbf.status AS s WHERE s.name = %s;
