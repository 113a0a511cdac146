COPY _table_ (_columns_) FROM STDIN (FORMAT binary);  -- noqa: PRS
