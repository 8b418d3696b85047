"""Tables as people save them: reading files, understanding cells, writing results."""
