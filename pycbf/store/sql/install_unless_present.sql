DO $install$
BEGIN
    IF to_regproc('cbf._release') IS NULL THEN
        EXECUTE _script_;
    END IF;
END
$install$;
