"""A vector job's expression as instructions of the machine's vector units, with their registers."""
