SELECT e.name, e.value, e.hashable
FROM cbf._field_expressions(cbf._relation(_model_.binding() ->> 'items', 'items'), %s) AS e
ORDER BY e.name COLLATE "C";
