SELECT cbf._definition(%s);
