CALL _api_.refresh();
