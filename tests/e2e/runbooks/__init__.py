"""Each section of xlfs-runbooks(7), with its commands as they are written."""
