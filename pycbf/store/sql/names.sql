SELECT n.name FROM cbf._names() AS n (name);
