"""The geometry of a site: poses, grids, plans and where its survey went."""
