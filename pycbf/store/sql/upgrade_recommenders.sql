CALL cbf.upgrade_recommenders();
