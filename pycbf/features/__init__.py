"""Item content to vectors. Nothing here touches a database."""
