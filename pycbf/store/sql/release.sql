SELECT cbf._release();
