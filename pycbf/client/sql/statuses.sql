SELECT * FROM cbf.status AS s ORDER BY s.name;
