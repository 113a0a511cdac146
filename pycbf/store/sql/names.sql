SELECT n.name FROM cbf._names() AS n (name) WHERE pg_has_role(cbf._owner(n.name), 'USAGE');
