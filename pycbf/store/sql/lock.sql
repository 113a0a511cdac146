SELECT cbf._lock(%s);
